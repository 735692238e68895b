import { chromium } from "playwright-core";

export const LAPTOP = { width: 1366, height: 768 };

export const launch = (executablePath) =>
  chromium.launch({
    executablePath,
    chromiumSandbox: process.getuid() !== 0,
    args: ["--disable-gpu", "--disable-quic"],
  });
