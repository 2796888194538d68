// A reporter for jest.
"use strict";

const { Run, announceFailure, hideFromChildren } = require("./report.cjs");
const { isSelecting } = require("./selection.cjs");

function statusOf(test) {
  if (test.status === "passed") return test.failing ? "xfailed" : "passed";
  if (test.status !== "failed") return "skipped";
  const outgrewItsMark = test.failureMessages.some((text) => text.includes("Failing test passed even though"));
  return outgrewItsMark ? "xpassed" : "failed";
}

function projectOf(file) {
  return file.displayName && (file.displayName.name || file.displayName);
}

class Reporter {
  onRunStart() {
    this.run = new Run();
    this.showToChildren = hideFromChildren();
  }

  onTestResult(_, file) {
    for (const test of file.testResults.filter((one) => one.status === "failed")) {
      announceFailure(file.testFilePath, [...test.ancestorTitles, test.title], projectOf(file));
    }
  }

  onRunComplete(contexts, results) {
    if (!this.run) return;
    for (const file of results.testResults) {
      // The error of a hook that runs after all of a file's tests is no one test's.
      const failedAround = file.testExecError && !file.numFailingTests;
      const ran = file.testResults.filter((test) => statusOf(test) !== "skipped");
      if (file.testExecError && !ran.length) this.run.file(file.testFilePath, "unloadable", file.testExecError);
      if (file.perfStats) this.run.time(file.testFilePath, file.perfStats.end - file.perfStats.start);
      for (const test of file.testResults) {
        const status = failedAround && test.status === "passed" ? "failed" : statusOf(test);
        this.run.test(file.testFilePath, [...test.ancestorTitles, test.title], status, projectOf(file));
      }
    }
    if (!results.wasInterrupted && !results.runExecError) this.run.end();
    this.run = null;
    this.showToChildren();
  }

  getLastError() {}
}

// Returns the module `jest-config`, changed so that the settings it reads include this reporter.
Reporter.withReporter = (jestConfig) => {
  function extended(configs) {
    const { globalConfig } = configs;
    const reporters = [...(globalConfig.reporters || [["default", {}]]), [__filename, {}]];
    const reporting = { ...globalConfig, reporters, bail: 0 };
    const selecting = isSelecting ? require("./jest_sequencer.cjs").joining(reporting) : reporting;
    return { ...configs, globalConfig: Object.freeze(selecting) };
  }

  function readConfigs(...given) {
    const configs = jestConfig.readConfigs(...given);
    return configs.then ? configs.then(extended) : extended(configs);
  }

  return Object.create(jestConfig, { readConfigs: { value: readConfigs, enumerable: true } });
};

module.exports = Reporter;
