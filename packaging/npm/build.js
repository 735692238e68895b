// Packs the main npm package, and one package for each binary that is given.

import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** As Node names them: `process.platform`, then `process.arch`. */
const PLATFORMS = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];
const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const USAGE = `usage: node build.js DIRECTORY [PLATFORM=]BINARY...
PLATFORM is one of ${PLATFORMS.join(", ")}. The default is this machine's.`;

/**
 * @typedef {{platform: string, path: string}} Binary
 * @typedef {object} Crate
 * @property {string} name
 * @property {string} version
 * @property {string} description
 * @property {string} license
 * @property {string[]} keywords
 * @property {string | null} repository
 */

/** @returns {Crate} */
function readCrate() {
  const metadata = execFileSync("cargo", ["metadata", "--no-deps", "--format-version=1"], {
    cwd: ROOT,
    encoding: "utf8",
  });
  return JSON.parse(metadata).packages[0];
}

/**
 * @param {string} argument
 * @returns {Binary}
 */
function parseBinary(argument) {
  const named = /^(\w+-\w+)=(.*)$/s.exec(argument);
  return named
    ? { platform: named[1], path: named[2] }
    : { platform: `${process.platform}-${process.arch}`, path: argument };
}

/**
 * @param {string} destination The directory that gets the tarball.
 * @param {object} manifest
 * @param {{from: string, to: string}} program The package's one executable file.
 */
function pack(destination, manifest, program) {
  const staging = mkdtempSync(join(tmpdir(), "realtime-guard-"));
  try {
    writeFileSync(join(staging, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
    for (const file of ["LICENSE", "README.md"]) {
      cpSync(join(ROOT, file), join(staging, file));
    }
    cpSync(program.from, join(staging, program.to), { dereference: true });
    chmodSync(join(staging, program.to), 0o755);
    execFileSync("npm", ["pack", "--loglevel=error", "--pack-destination", resolve(destination)], {
      cwd: staging,
      stdio: "inherit",
    });
  } finally {
    rmSync(staging, { recursive: true });
  }
}

const [destination, ...rest] = process.argv.slice(2);
const binaries = rest.map(parseBinary);
if (binaries.length === 0 || binaries.some(({ platform }) => !PLATFORMS.includes(platform))) {
  console.error(USAGE);
  process.exit(2);
}

const { name, version, description, license, keywords, repository } = readCrate();
// npm's trusted publishing refuses a package that does not name the repository that built it.
const origin = repository ? { repository: { type: "git", url: `git+${repository}.git` } } : {};
mkdirSync(destination, { recursive: true });

for (const { platform, path } of binaries) {
  const [os, cpu] = platform.split("-");
  const manifest = {
    name: `${name}-${platform}`,
    version,
    description: `The ${platform} binary of ${name}`,
    license,
    ...origin,
    os: [os],
    cpu: [cpu],
    // Yarn would otherwise keep the binary inside a zip file.
    preferUnplugged: true,
  };
  pack(destination, manifest, { from: path, to: `bin/${name}` });
}

const manifest = {
  name,
  version,
  description,
  license,
  keywords,
  ...origin,
  type: "module",
  bin: { [name]: "launcher.js" },
  engines: { node: ">=20" },
  optionalDependencies: Object.fromEntries(
    PLATFORMS.map((platform) => [`${name}-${platform}`, version]),
  ),
};
pack(destination, manifest, { from: join(ROOT, "packaging/npm/launcher.js"), to: "launcher.js" });
