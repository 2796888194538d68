"""The dashboard's charts. Each is an SVG image in a data URI, which an untrusted notebook keeps."""
