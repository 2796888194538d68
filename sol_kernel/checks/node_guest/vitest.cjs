// A reporter for vitest. Named on the command line, it would replace the project's own, so it joins them later.
"use strict";

const Module = require("module");
const { pathToFileURL } = require("url");
const { Run, announceFailure, hideFromChildren } = require("./report.cjs");
const { chosenAmong, isPartial, isSelecting } = require("./selection.cjs");

const errorsOf = (task) => (task.result && task.result.errors) || [];
const testsIn = (task) => (task.tasks ? task.tasks.flatMap(testsIn) : [task]);
const wasToRun = (task) => task.mode !== "skip" && task.mode !== "todo";

// `broken` says that a hook of a suite around the test failed. Returns null for a test that never came to its end.
function statusOf(test, broken) {
  const state = test.result && test.result.state;
  if (state === "fail") {
    const outgrewItsMark = test.fails && errorsOf(test).every((error) => error.message === "Expect test to fail");
    return outgrewItsMark ? "xpassed" : "failed";
  }
  if (broken && (wasToRun(test) || state === "skip")) return "failed";
  if (state === "pass") return test.fails ? "xfailed" : "passed";
  return wasToRun(test) && state !== "skip" && state !== "todo" ? null : "skipped";
}

// Leaves out the files that this run does not have. Their order stays that of the project's own sequencer.
function select(vitest) {
  const { sequence } = vitest.config;
  // Without isolation one file leaves state to the next, so a partial run would not show what a whole one does.
  const sharesState = (config) => /"isolate":false/.test(JSON.stringify([{ isolate: config.isolate }, config.poolOptions]));
  sequence.sequencer = class extends sequence.sequencer {
    async sort(files) {
      const sorted = await super.sort(files);
      if (isPartial && [vitest, ...(vitest.projects || [])].some((project) => sharesState(project.config))) return sorted;
      const chosen = chosenAmong(sorted, (file) => file.moduleId || file[1]);
      if (sorted.length && !chosen.length) vitest.config.passWithNoTests = true;
      return chosen;
    }
  };
}

class Reporter {
  constructor(vitest) {
    this.vitest = vitest;
    for (const project of [vitest, ...(vitest.projects || [])]) project.config.bail = 0;
    if (isSelecting) select(vitest);
  }

  // From version 3.
  onTestCaseResult(test) {
    if (test.result().state === "failed") announceFailure(test.module.moduleId, [test.fullName], test.project.name);
  }

  // Versions differ in which of each pair they call, and some call both.
  onCollected() {
    this.run = this.run || new Run();
  }

  onTestModuleCollected() {
    this.onCollected();
  }

  onTestRunEnd() {
    this.onFinished();
  }

  onFinished() {
    if (this.isDone) return;
    this.isDone = true;
    this.onCollected();
    this.isWhole = true;
    const files = this.vitest.state.getFiles();
    // With --typecheck a file may come twice, in either order.
    const typesLast = (a, b) => Number(Boolean(a.meta && a.meta.typecheck)) - Number(Boolean(b.meta && b.meta.typecheck));
    for (const file of [...files].sort(typesLast)) {
      this.add(file, file, [], false);
      this.run.time(file.filepath, (file.collectDuration || 0) + ((file.result && file.result.duration) || 0));
    }
    if (this.isWhole) this.run.end();
  }

  add(file, suite, titles, brokenAround) {
    const [error] = errorsOf(suite);
    const broken = brokenAround || Boolean(error);
    const hasFailures = () => testsIn(suite).some((test) => statusOf(test, broken) === "failed");
    if (error && !hasFailures()) this.run.file(file.filepath, "unloadable", error);
    for (const task of suite.tasks) {
      if (task.tasks) {
        this.add(file, task, [...titles, task.name], broken);
        continue;
      }
      const status = wasToRun(suite) || broken ? statusOf(task, broken) : "skipped";
      if (status) this.run.test(file.filepath, [...titles, task.name], status, file.projectName);
      else this.isWhole = false;
    }
  }
}

function join(vitest) {
  if (!vitest.reporters.some((reporter) => reporter instanceof Reporter)) vitest.reporters.push(new Reporter(vitest));
}

// vitest shows itself only to its reporters, so each built-in one is made to bring ours along.
async function patch(folder) {
  const load = (name) => import(pathToFileURL(`${folder}/dist/${name}.js`).href);
  const { version } = require(`${folder}/package.json`);
  const { ReportersMap } = parseInt(version, 10) >= 4 ? await load("node") : {};
  for (const { prototype } of Object.values(ReportersMap || (await load("reporters")).ReportersMap)) {
    const { onInit } = prototype;
    prototype.onInit = function (vitest) {
      join(vitest);
      return onInit && onInit.call(this, vitest);
    };
  }
}

exports.attach = (folder) => {
  hideFromChildren();
  const { runMain } = Module;
  // vitest must not start before the patch. A version that is laid out otherwise runs without a report.
  Module.runMain = (...given) => {
    const start = () => runMain(...given);
    patch(folder).then(start, start);
  };
};
