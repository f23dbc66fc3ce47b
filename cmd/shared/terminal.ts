// How commands talk: results to standard output, progress and questions to standard error.
import { createInterface } from 'node:readline/promises';
import { linkedAbortController } from '../../pkg/client/kube/timing.ts';
import { UserError } from '../../pkg/util/errors.ts';
import { printable } from '../../pkg/util/text.ts';
import { withColour } from './colour.ts';

const ERASE_LINE = '\u001b[K';
/** A command that ends sooner shows no activity line. */
const QUIET_MS = 2000;

function movesCursor(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && process.env['TERM'] !== 'dumb';
}

/** On a terminal, first erases the activity line, at whose start the cursor waits. */
function writeLine(stream: NodeJS.WriteStream, text: string): void {
  if (!movesCursor(stream)) stream.write(`${text}\n`);
  else stream.write(`${ERASE_LINE}${process.env['NO_COLOR'] ? text : withColour(text)}\n`);
}

/**
 * While `work` runs, keeps one line on the terminal with `describe()` and the time since the command started. The line
 * is not shown while `describe` gives undefined or a question waits for its answer.
 */
export async function withActivityLine<T>(describe: () => string | undefined, work: () => Promise<T>): Promise<T> {
  if (!movesCursor(process.stderr)) return work();
  const timer = setInterval(() => {
    const [text, elapsedMs] = [describe(), performance.now()];
    if (text === undefined || elapsedMs < QUIET_MS || (process.stdin.isTTY && process.stdin.isRaw)) return;
    const line = `${text}, ${Math.round(elapsedMs / 1000)} s`.slice(0, (process.stderr.columns || 80) - 1);
    process.stderr.write(`${ERASE_LINE}${printable(line)}\r`);
  }, 250);
  try {
    return await work();
  } finally {
    clearInterval(timer);
    process.stderr.write(ERASE_LINE);
  }
}

export function print(text: string): void {
  writeLine(process.stdout, printable(text));
}

export function printJson(value: unknown): void {
  writeLine(process.stdout, JSON.stringify(value, undefined, 2));
}

export function progress(text: string): void {
  writeLine(process.stderr, printable(text));
}

/** The width to wrap results at. */
export function columns(): number {
  return process.stdout.isTTY ? process.stdout.columns : 80;
}

/** Returns once the user agrees, and throws otherwise. */
export async function confirm(question: string, flags: { readonly yes?: boolean }): Promise<void> {
  if (flags.yes) return;
  if (!process.stdin.isTTY) throw new UserError('Nothing was changed: there is no terminal to ask on. Add --yes.');
  if (!(await ask(question))) throw new UserError('Nothing was changed.');
}

/** Whether the user at the terminal answers yes. */
export async function ask(question: string): Promise<boolean> {
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await prompt.question(`${question} [y/N] `).catch(() => '');
  prompt.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** Fires at the first Ctrl-C or SIGTERM. A second one ends the process at once. */
export function interruption(): AbortSignal {
  const controller = linkedAbortController();
  const signals = ['SIGINT', 'SIGTERM'] as const;
  const stop = () => {
    for (const name of signals) process.off(name, stop);
    controller.abort();
  };
  for (const name of signals) process.on(name, stop);
  return controller.signal;
}
