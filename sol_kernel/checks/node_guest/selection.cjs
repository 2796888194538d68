// Says which test files this run has: those that were asked for, or its shard's. See `checks/shards/`.
"use strict";

const fs = require("fs");
const path = require("path");
const { gzipSync } = require("zlib");
const { inTree, settings } = require("./report.cjs");

const { only, shard } = settings;
const CRC_FROM_THE_END = 8;

// The CRC-32 that Python's zlib gives. Older Nodes offer it only as a part of gzip's trailer.
function checksum(text) {
  const packed = gzipSync(text);
  return packed.readUInt32LE(packed.length - CRC_FROM_THE_END);
}

function isOfThisShard(file) {
  // The way to a file outside the workspace may differ from run to run.
  const name = path.isAbsolute(file) ? path.basename(file) : file;
  const isPlaced = Object.prototype.hasOwnProperty.call(shard.placed, name);
  return (isPlaced ? shard.placed[name] : checksum(name) % shard.count) === shard.index;
}

// Every shard must have met the same files.
function noteTheSplit(files) {
  const names = [...new Set(files.filter((file) => !path.isAbsolute(file)))].sort();
  fs.appendFileSync(settings.notes, `${JSON.stringify(["files shared out", String(checksum(names.join("\0")))])}\n`);
}

// Returns the items that are to run. `pathOf` gives an item's file.
function chosenAmong(items, pathOf) {
  const fileOf = (item) => inTree(pathOf(item));
  if (!shard) {
    const wanted = new Set(only);
    return items.filter((item) => wanted.has(fileOf(item)));
  }
  noteTheSplit(items.map(fileOf));
  return items.filter((item) => isOfThisShard(fileOf(item)));
}

module.exports = { chosenAmong, isPartial: only.length > 0, isSelecting: only.length > 0 || Boolean(shard) };
