// Writes the results of one run to the kernel's pipe, as the lines of JSON that formats/node_events.py reads.
"use strict";

const fs = require("fs");
const path = require("path");
const settings = require("./settings.json");

// A write of up to 4096 bytes is never mixed with that of another process.
const LONGEST_TITLE = 500;
const LONGEST_REASON = 500;
const LONGEST_LINE = 4096;

// Returns the text cut to its start, with a digest of the whole so that long titles stay distinct.
function shortened(text, length) {
  if (text.length <= length) return text;
  const digest = require("crypto").createHash("sha256").update(text).digest("hex");
  return `${text.slice(0, length)}... ${digest.slice(0, 8)}`;
}

// Half of a surrogate pair is not text, and JSON would spell it out.
const wellFormed = (key, value) => (typeof value === "string" ? Buffer.from(value).toString() : value);

function lineOf(event) {
  const line = `${JSON.stringify(event, wellFormed)}\n`;
  return Buffer.byteLength(line) > LONGEST_LINE && event.reason ? lineOf({ ...event, reason: "" }) : line;
}

// The tests' own programs must run as they would without us, and must not report.
function hideFromChildren() {
  const options = process.env.NODE_OPTIONS;
  if (!options || !options.includes(settings.options)) return () => {};
  const rest = options.replace(settings.options, "").trim();
  if (rest) process.env.NODE_OPTIONS = rest;
  else delete process.env.NODE_OPTIONS;
  return () => (process.env.NODE_OPTIONS = options);
}

// Tests may replace these on the module.
const { openSync, writeSync, closeSync } = fs;

class Run {
  constructor() {
    this.id = `${process.pid}-${process.hrtime().join("-")}`;
    this.pipe = openSync(settings.pipe, "a");
    this.write({ kind: "start" });
  }

  write(event) {
    writeSync(this.pipe, lineOf({ run: this.id, ...event }));
  }

  test(file, titles, status, project) {
    const title = shortened(titles.filter(Boolean).join(" > "), LONGEST_TITLE) + (project ? `[${project}]` : "");
    this.write({ kind: "test", file: file ? path.resolve(file) : "", title, status });
  }

  // A reason is given whole or not at all, since a secret that was cut in two could not be masked.
  file(file, status, error) {
    const lines = String((error && error.message) || error || "").split("\n");
    const reason = lines.find((line) => line.trim()) || "";
    this.write({ kind: "test", file: path.resolve(file), status, reason: reason.length > LONGEST_REASON ? "" : reason });
  }

  end() {
    this.write({ kind: "end" });
    closeSync(this.pipe);
  }
}

module.exports = { Run, hideFromChildren, settings };
