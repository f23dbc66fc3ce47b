import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { findTools } from './tools.ts';

describe('findTools', () => {
  let dir: string;
  beforeEach(() => (dir = mkdtempSync(join(tmpdir(), 'xfam-test-'))));
  afterEach(() => rmSync(dir, { recursive: true }));
  const program = (name: string, script = '') =>
    writeFileSync(join(dir, name), `#!/bin/sh\n${script}`, { mode: 0o755 });
  const find = () => findTools(['etcd', 'kubectl'], { PATH: dir, HOME: dir }, () => {});

  it('says exactly what to install when it cannot', async () => {
    program('etcd');
    expect(await find().catch(String)).to.match(/: kubectl must be installed first.*\(kubernetes-client=1\.34\)/);
    program('conda', 'exit 1');
    expect(await find().catch(String)).to.contain('could not install kubernetes-client=1.34');
  });

  it('prefers PATH, and installs the rest once', async () => {
    program('etcd');
    program('mamba', 'echo "$@" >> "$HOME/calls"; /bin/mkdir -p "$5/bin"; /bin/cp "$0" "$5/bin/kubectl"');
    await find();
    expect(await find()).to.deep.equal({
      etcd: join(dir, 'etcd'),
      kubectl: join(dir, '.cache/xfam/tools/bin/kubectl'),
    });
    expect(readFileSync(join(dir, 'calls'), 'utf8')).to.match(/^create .* conda-forge kubernetes-client=1\.34\n$/);
  });
});
