// A reporter for `node --test`. Node's own JUnit reporter does not say which file a test is in.
"use strict";

const path = require("path");
const { fileURLToPath } = require("url");
const { Run } = require("./report.cjs");

const isSet = (mark) => mark !== undefined && mark !== false;

// A todo without a body passes too, so a todo's pass shows nothing.
function statusOf(test, passed) {
  if (isSet(test.todo)) return passed ? "skipped" : "xfailed";
  if (isSet(test.skip)) return "skipped";
  if (passed && test.expectFailure) return "xfailed";
  return passed ? "passed" : "failed";
}

function fileOf(test) {
  return test.file && test.file.startsWith("file:") ? fileURLToPath(test.file) : test.file;
}

// Tests are reported in the order of their definition, each after those inside it.
class Results {
  constructor() {
    this.run = new Run();
    this.open = []; // the suites and tests that have started, outermost first
  }

  start(test) {
    this.open.length = test.nesting;
    this.open.push({ name: test.name, inside: [] });
  }

  end(test, passed) {
    const { inside = [] } = this.open[test.nesting] || {};
    const file = fileOf(test);
    const error = test.details && test.details.error;
    const status = statusOf(test, passed);
    const around = this.open.slice(0, test.nesting);
    if (!around.length && file && path.resolve(test.name) === file && !inside.length) {
      return this.run.file(file, passed ? "passed" : "unloadable", error);
    }
    if (isSet(test.todo)) inside.forEach((inner) => inner.status === "failed" && (inner.status = "xfailed"));
    if (!test.details || test.details.type !== "suite") {
      inside.push({ file, titles: [...around.map((outer) => outer && outer.name), test.name], status });
    } else if (status === "failed" && !inside.some((inner) => inner.status === "failed")) {
      const ran = inside.filter((inner) => inner.status === "passed");
      ran.forEach((inner) => (inner.status = "failed"));
      if (!ran.length && file) this.run.file(file, "unloadable", error);
    }
    const parent = around[around.length - 1];
    if (parent) inside.forEach((inner) => parent.inside.push(inner));
    // A helper may define a test for the file that calls it. The outermost suite is likelier to be that file's.
    else inside.forEach((inner) => this.run.test(file, inner.titles, inner.status));
  }
}

module.exports = async function* report(events) {
  const results = new Results();
  let isOver = false;
  for await (const { type, data } of events) {
    if (isOver) continue;
    // The plan of the whole run comes last. With --test-force-exit, the process ends before the events do.
    isOver = type === "test:plan" && data.nesting === 0;
    if (isOver) results.run.end();
    else if (type === "test:start") results.start(data);
    else if (type === "test:pass" || type === "test:fail") results.end(data, type === "test:pass");
  }
  if (!isOver) results.run.end();
};
