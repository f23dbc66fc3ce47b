// How long `--help` takes, beside a Node.js that does nothing.
// Run: npm run build && npx tsx tools/bench/startup.ts
import { execFileSync } from 'node:child_process';
import { table } from '../../pkg/util/layout.ts';
import { XFAM } from '../../test/support/commands.ts';
import { median } from './measure.ts';

const ROUNDS = 21;
const COMMANDS = {
  "node -e ''": ['-e', ''],
  'xfam --help': [XFAM, '--help'],
  'xfam plan --help': [XFAM, 'plan', '--help'],
};

function millisecondsOf(args: readonly string[]): number {
  const began = performance.now();
  // Settings such as NODE_EXTRA_CA_CERTS slow every start, which would flatter the ratio.
  execFileSync(process.execPath, args, { env: {} });
  return performance.now() - began;
}

// The commands take turns, so that a busy moment falls on all of them alike.
const rounds = Array.from({ length: ROUNDS }, () => Object.values(COMMANDS).map(millisecondsOf));
const medianOf = (at: number) => median(rounds.map((round) => round[at] ?? 0));
const rows = Object.keys(COMMANDS).map((name, at) => [
  name,
  medianOf(at).toFixed(0),
  (medianOf(at) / medianOf(0)).toFixed(2),
]);
console.log(table([['COMMAND', 'MEDIAN MS', 'TIMES NODE'], ...rows]));
