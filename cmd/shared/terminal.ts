// How commands talk: results to standard output, progress and questions to standard error.
import { createInterface } from 'node:readline/promises';
import { linkedAbortController } from '../../pkg/client/kube/timing.ts';
import { UserError } from '../../pkg/util/errors.ts';
import { printable } from '../../pkg/util/text.ts';

export function print(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value, undefined, 2)}\n`);
}

export function progress(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

/** The width to wrap results at. */
export function columns(): number {
  return process.stdout.isTTY ? process.stdout.columns : 80;
}

/** Returns once the user agrees, and throws otherwise. */
export async function confirm(question: string, flags: { readonly yes?: boolean }): Promise<void> {
  if (flags.yes) return;
  if (!process.stdin.isTTY) throw new UserError('Nothing was changed: there is no terminal to ask on. Add --yes.');
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await prompt.question(`${question} [y/N] `).catch(() => '');
  prompt.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new UserError('Nothing was changed.');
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
