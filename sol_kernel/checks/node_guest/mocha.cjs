// Listens to mocha's runner, beside the project's own reporter.
"use strict";

const { Run, hideFromChildren } = require("./report.cjs");

function neverBail(suite) {
  suite.bail(false);
  suite.suites.forEach(neverBail);
}

// mocha gives up on a file that does not load, before it has a runner.
function watchLoading(mocha) {
  let loading = null;
  mocha.suite.on("pre-require", (context, file) => (loading = file));
  mocha.suite.on("post-require", () => (loading = null));
  process.once("exit", () => {
    if (loading) new Run().file(loading, "unloadable");
  });
}

function listen(runner) {
  const run = new Run();
  const statuses = new Map();
  const note = (test, status) => statuses.get(test) === "failed" || statuses.set(test, status);
  runner.on("pass", (test) => note(test, "passed"));
  runner.on("pending", (test) => note(test, "skipped"));
  runner.on("fail", (failed, error) => {
    const covered = [];
    if (failed.type === "hook" && failed.parent && failed.parent.eachTest) {
      failed.parent.eachTest((test) => test.isPending() || covered.push(test));
    }
    // A hook that fails ends its suite. Those of its tests that passed before still did.
    const unreached = covered.filter((test) => !statuses.has(test));
    if (covered.length) (unreached.length ? unreached : covered).forEach((test) => note(test, "failed"));
    else if (failed.type === "hook" && failed.file) run.file(failed.file, "unloadable", error);
    else note(failed, "failed");
  });
  runner.prependOnceListener("end", () => {
    for (const [test, status] of statuses) run.test(test.file, test.titlePath(), status);
    run.end();
  });
}

exports.attach = (folder) => {
  let Mocha;
  try {
    Mocha = require(folder);
  } catch (error) {
    return; // mocha will say so itself
  }
  const { prototype } = Mocha.default || Mocha;
  const { run, loadFilesAsync } = prototype;
  prototype.loadFilesAsync = function (...given) {
    hideFromChildren();
    watchLoading(this);
    return loadFilesAsync.apply(this, given);
  };
  prototype.run = function (...given) {
    hideFromChildren();
    neverBail(this.suite);
    const runner = run.apply(this, given);
    listen(runner);
    return runner;
  };
};
