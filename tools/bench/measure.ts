// Time and peak memory, as text for a table.
import { readFileSync } from 'node:fs';
import type { TestSandbox } from '../../test/support/sandbox.ts';

const REPORT_USAGE = 'process.on("exit", () => console.error(JSON.stringify(process.resourceUsage())))';

export async function timed(act: () => Promise<unknown>): Promise<string> {
  const began = performance.now();
  await act();
  return ((performance.now() - began) / 1000).toFixed(2);
}

/** Of a process that is still running, since its start. */
export function peakMiB(pid: number): string {
  return mebibytes(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]);
}

/** Of a process that is still running, in user and kernel mode. Linux counts it in hundredths of a second. */
export function cpuSeconds(pid: number): number {
  const [user, kernel] = readFileSync(`/proc/${pid}/stat`, 'utf8').replace(/.*\) /, '').split(' ').slice(11);
  return (Number(user) + Number(kernel)) / 100;
}

/** The seconds, the peak MiB and the CPU seconds of the built command, which must succeed. */
export async function measureCommandWithCpu(box: TestSandbox, args: readonly string[]): Promise<string[]> {
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(REPORT_USAGE)}` };
  let report = '';
  const seconds = await timed(async () => {
    const { code, stderr } = await box.cli(args, { env });
    if (code !== 0) throw new Error(`xfam ${args.join(' ')} failed: ${stderr}`);
    report = stderr.slice(stderr.lastIndexOf('{'));
  });
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(report) as NodeJS.ResourceUsage;
  return [seconds, mebibytes(String(maxRSS)), ((userCPUTime + systemCPUTime) / 1e6).toFixed(2)];
}

/** The seconds and the peak MiB of the built command, which must succeed. */
export async function measureCommand(box: TestSandbox, args: readonly string[]): Promise<string[]> {
  return (await measureCommandWithCpu(box, args)).slice(0, 2);
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (round: (index: number) => number) => sorted[round((sorted.length - 1) / 2)] ?? NaN;
  return (at(Math.floor) + at(Math.ceil)) / 2;
}

function mebibytes(kibibytes: string | undefined): string {
  return (Number(kibibytes) / 1024).toFixed(0);
}
