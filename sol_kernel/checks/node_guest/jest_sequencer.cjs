// Leaves out the files that this run does not have. Their order stays that of the project's own sequencer.
"use strict";

const { Run } = require("./report.cjs");
const { chosenAmong } = require("./selection.cjs");

let Own;
let leftAllOut = false;

// jest makes this with `new`, and gets the project's sequencer with another `sort`.
function Sequencer(...given) {
  const sequencer = new Own(...given);
  const sort = sequencer.sort.bind(sequencer);
  sequencer.sort = async (tests) => {
    const chosen = chosenAmong(await sort(tests), (test) => test.path);
    leftAllOut = tests.length > 0 && chosen.length === 0;
    if (leftAllOut) new Run().end(); // jest then calls no reporter
    return chosen;
  };
  return sequencer;
}

// Returns jest's settings, changed to use this. If the project's sequencer cannot be required, every file runs.
Sequencer.joining = (globalConfig) => {
  try {
    const exported = require(globalConfig.testSequencer);
    Own = exported.default || exported;
  } catch (error) {
    return globalConfig;
  }
  return {
    ...globalConfig,
    testSequencer: __filename,
    get passWithNoTests() {
      return globalConfig.passWithNoTests || leftAllOut;
    },
  };
};

module.exports = Sequencer;
