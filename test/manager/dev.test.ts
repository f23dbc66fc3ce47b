import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { run, xfam, XFAM } from '../support/commands.ts';
import { until } from '../support/until.ts';

describe('xfam dev', () => {
  let folder: string;
  beforeEach(() => (folder = mkdtempSync(join(tmpdir(), 'xfam-dev-'))));
  afterEach(() => rmSync(folder, { recursive: true }));

  /** Starts it with its sandbox in `folder`, and resolves once it has said `words`. */
  async function start(words: string) {
    const dev = spawn(process.execPath, [XFAM, 'dev'], { env: { ...process.env, TMPDIR: folder } });
    const closed = once(dev, 'close');
    let output = '';
    for (const stream of [dev.stdout, dev.stderr]) stream.on('data', (chunk) => (output += chunk));
    await until(words, () => expect(output).to.contain(words), 100_000).catch((error: unknown) => {
      dev.kill();
      throw error;
    });
    return { dev, closed, output: () => output };
  }

  const processes = async () =>
    (await run('ps', ['-A', '-o', 'pid=,ppid='])).stdout
      .split('\n')
      .map((line) => line.trim().split(/\s+/).map(Number));
  const childrenOf = async (parent?: number) => (await processes()).filter(([, it]) => it === parent).map(([it]) => it);

  async function leavesNothing(pids: unknown[]): Promise<void> {
    const states = async () => (await run('ps', ['-o', 'stat=', '-p', pids.join()])).stdout;
    await until('its processes to end', async () => expect(await states()).to.match(/^(Z.*\n)*$/));
    expect(readdirSync(folder)).to.deep.equal([]);
  }

  it('suggests commands that work, and leaves nothing behind at Ctrl-C', async () => {
    const { dev, closed, output } = await start('Ctrl-C stops');
    const children = await childrenOf(dev.pid);
    const suggested = output().match(/^ {2}(export|xfam|kubectl|tail) .*/gm) ?? [];
    const script = suggested.join('\n').replace('xfam apply', 'xfam apply --yes');
    const { code, stdout, stderr } = await run('sh', ['-ec', script], { env: { KUBECACHEDIR: join(folder, 'k') } });
    rmSync(join(folder, 'k'), { recursive: true, force: true });
    dev.kill('SIGINT');
    expect(await closed).to.deep.equal([0, null]);
    expect(code, stderr).to.equal(0);
    expect(stdout).to.contain('provider-nimbus-database').and.contain('photos created');
    expect(stdout).to.match(/Bucket photos: Creating\n.*Available\n.*Deleting\n/);
    expect(output()).to.contain('no kubelet');
    // Four servers, the manager, two controllers and the shell that cleans up.
    expect(children).to.have.length(8);
    await leavesNothing(children);
  });

  it('leaves nothing behind when it is killed', async () => {
    const { dev } = await start('Starting etcd');
    const children = await until('its servers', async () => {
      const found = await childrenOf(dev.pid);
      return found.length >= 4 && found;
    });
    dev.kill('SIGKILL');
    await leavesNothing(children);
  });

  it('exits with --once when the example is healthy', async () => {
    const { code, stdout, stderr } = await xfam(['dev', '--once'], { env: { TMPDIR: folder } });
    expect(code, stderr).to.equal(0);
    expect(stdout).to.contain('provider-family-nimbus').and.contain('Every package is healthy');
    expect(readdirSync(folder)).to.deep.equal([]);
  });
});
