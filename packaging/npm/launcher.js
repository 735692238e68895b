#!/usr/bin/env node
// Runs the binary from this platform's package, and stands in for it until it ends.

import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { constants } from "node:os";

/** The binary's own exit code when it cannot do its work. 1 would mean findings. */
const EXIT_FAILURE = 2;

/**
 * npx passes on a signal that its whole process group got, so one Ctrl-C can arrive here twice.
 * A repeat within this time is such an echo, and must not cut the draining short.
 */
const ECHO_MS = 500;

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(EXIT_FAILURE);
}

/** @returns {string} */
function findBinary() {
  const manifest = readFileSync(new URL("package.json", import.meta.url), "utf8");
  /** @type {{name: string, version: string, optionalDependencies: Record<string, string>}} */
  const { name, version, optionalDependencies } = JSON.parse(manifest);
  const platform = `${process.platform}-${process.arch}`;
  const wanted = `${name}-${platform}`;
  if (!(wanted in optionalDependencies)) {
    const supported = Object.keys(optionalDependencies).map((key) => key.replace(`${name}-`, ""));
    fail(
      `${name} has no binary for ${platform}, only for ${supported.join(", ")}. ` +
        "On Windows, use WSL.",
    );
  }
  try {
    return createRequire(import.meta.url).resolve(`${wanted}/bin/${name}`);
  } catch {
    fail(
      `the package ${wanted}@${version}, which holds the binary, is not installed. ` +
        `Install ${name} again on this machine, without --omit=optional or --no-optional.`,
    );
  }
}

/** @param {NodeJS.Signals} signal */
function passOnWithoutEchoes(signal) {
  let passedAt = -Infinity;
  process.on(signal, () => {
    if (performance.now() - passedAt > ECHO_MS) {
      passedAt = performance.now();
      child.kill(signal);
    }
  });
}

// Listeners come first, so that no signal can end the launcher and leave the binary behind.
passOnWithoutEchoes("SIGINT");
passOnWithoutEchoes("SIGTERM");
passOnWithoutEchoes("SIGQUIT");
// No reload may be dropped: the file may have changed since the last one.
process.on("SIGHUP", () => child.kill("SIGHUP"));

const binary = findBinary();
// In a process group of its own, the binary gets a terminal's Ctrl-C only from the launcher.
const child = spawn(binary, process.argv.slice(2), { stdio: "inherit", detached: true });

child.on("error", (error) => fail(`cannot run ${binary}: ${error.message}`));
child.on("exit", (code, signal) => {
  if (signal === null) {
    process.exit(code);
  }
  process.removeAllListeners(signal);
  process.kill(process.pid, signal);
  // Node survives some signals, such as SIGPIPE. This is how a shell would report them.
  process.exit(128 + constants.signals[signal]);
});
