"""Takes code and values out of the running kernel, so that another process can run them."""
