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
const { openSync, writeSync, closeSync, constants } = fs;

// Returns a file's path from the workspace's root. One that lies elsewhere keeps its absolute path.
function inTree(file) {
  const absolute = path.resolve(file);
  return absolute.startsWith(`${settings.root}/`) ? absolute.slice(settings.root.length + 1) : absolute;
}

function titleOf(titles, project) {
  return shortened(titles.filter(Boolean).join(" > "), LONGEST_TITLE) + (project ? `[${project}]` : "");
}

// Tells the kernel at once, if it is listening.
function announceFailure(file, titles, project) {
  try {
    const pipe = openSync(settings.failures, constants.O_WRONLY | constants.O_NONBLOCK);
    try {
      writeSync(pipe, `${inTree(file)}::${titleOf(titles, project).replace(/\0/g, "")}\0`);
    } finally {
      closeSync(pipe);
    }
  } catch (error) {
    // A hint must not change how the run goes.
  }
}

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
    this.write({ kind: "test", file: file ? path.resolve(file) : "", title: titleOf(titles, project), status });
  }

  time(file, milliseconds) {
    if (milliseconds > 0) this.write({ kind: "time", file: path.resolve(file), seconds: milliseconds / 1000 });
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

module.exports = { Run, announceFailure, hideFromChildren, inTree, settings };
