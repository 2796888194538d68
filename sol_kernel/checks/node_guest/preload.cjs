// Runs first in each Node process of a check. If that process is a test runner, adds a reporter to the project's own.
"use strict";

const fs = require("fs");
const Module = require("module");
const { hideFromChildren, settings } = require("./report.cjs");

// Returns the folder of the package whose program this process runs, and the package's name.
function ownPackage() {
  try {
    return /^(.*\/node_modules\/(vitest|mocha))\/(?!.*node_modules\/)/.exec(fs.realpathSync(process.argv[1])) || [];
  } catch (error) {
    return []; // `node -e`, or a script named without its ending
  }
}

// Many programs start jest, each in its own way. All of them come by this module.
function watchForJest() {
  const load = Module._load;
  Module._load = function (request) {
    const exported = load.apply(this, arguments);
    return request === "jest-config" ? require("./jest.cjs").withReporter(exported) : exported;
  };
}

// A script that sets NODE_OPTIONS drops this file from it. The shim puts it back, but must come first on the PATH.
function keepShimFirst() {
  const { ChildProcess } = require("child_process");
  const spawn = ChildProcess.prototype.spawn;
  ChildProcess.prototype.spawn = function (options) {
    if ((process.env.NODE_OPTIONS || "").includes(settings.options) && options.envPairs) {
      options.envPairs = options.envPairs.map((pair) => pair.replace(/^PATH=/, () => `PATH=${settings.shim}:`));
    }
    return spawn.call(this, options);
  };
}

function start() {
  if (process.env.NODE_TEST_CONTEXT) return hideFromChildren(); // one file of a run of `node --test`
  const [, folder, name] = ownPackage();
  if (name) require(`./${name}.cjs`).attach(folder);
  else watchForJest();
  if (settings.shim) keepShimFirst();
}

if (require("worker_threads").isMainThread) start();
