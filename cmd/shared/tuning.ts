// Lowers V8's memory use. Its defaults suit a server that has a machine to itself, and xfam runs under a memory limit.
import { setFlagsFromString } from 'node:v8';

/** Sets V8's flags. Call this before a command's modules are loaded, since loading them already makes the heap grow. */
export function tuneEngine(): void {
  // Optimising undici's HTTP parser, which is WebAssembly, takes 35 MiB and gains nothing at this traffic.
  setFlagsFromString('--liftoff-only');
  setFlagsFromString('--no-wasm-tier-up');
  setFlagsFromString('--no-wasm-dynamic-tiering');
  // The heap may otherwise grow to four times what is live before it is collected.
  setFlagsFromString('--heap-growing-percent=25');
  // Optimising code costs more time and memory than it saves, except in the YAML parser's hottest functions. Versions of
  // V8 after that of Node.js 20 lack the second flag, and have a cheaper compiler for code that is only warm.
  setFlagsFromString('--no-turbo-inlining');
  if (process.versions.v8.startsWith('11.3.')) setFlagsFromString('--interrupt-budget=2000000');
  // The room for short-lived objects would otherwise grow to 32 MiB or more.
  setFlagsFromString('--semi-space-growth-factor=1');
}

/** For a command that parses all the objects of a cluster and then ends: takes some 30 MiB more, and less CPU time. */
export function tuneEngineForReading(): void {
  setFlagsFromString('--semi-space-growth-factor=2');
  setFlagsFromString('--heap-growing-percent=60');
}
