import { randomBytes } from 'node:crypto';
import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { pack } from 'tar-stream';
import { buildLayer } from './layer.ts';
import { bytesOf, joinBytes, Spool } from './spool.ts';
import { filesOfTar, writeTar } from './tar.ts';

describe('tar archives', () => {
  let dir: string;
  beforeEach(async () => (dir = await mkdtemp(join(tmpdir(), 'xfam-tar-'))));
  afterEach(() => rm(dir, { recursive: true }));

  async function contentsOf(archive: Buffer): Promise<Record<string, string>> {
    await writeFile(join(dir, 'a.tar'), archive);
    return Spool.during(async (spool) => {
      const contents: Record<string, string> = {};
      for (const [name, bytes] of await filesOfTar(join(dir, 'a.tar'), spool))
        contents[name] = await text(bytes.open());
      return contents;
    });
  }

  it('reads back what it wrote, plain or compressed', async () => {
    const files = { empty: '', ['n'.repeat(140)]: 'long name', 'a/b': 'x'.repeat(70_000) };
    const archive = await buffer(writeTar(Object.entries(files).map(([name, it]) => ({ name, content: bytesOf(it) }))));
    expect(await contentsOf(archive)).to.deep.equal(files);
    expect(await contentsOf(gzipSync(archive))).to.deep.equal(files);
    expect(await contentsOf(archive.subarray(0, 9000)).catch(String)).to.contain('no whole tar archive');
  });

  it('keeps names and links inside the archive', async () => {
    const archive = pack();
    archive.entry({ name: '../../up' }, 'inside');
    archive.entry({ name: 'a/near', type: 'symlink', linkname: '../up' });
    archive.entry({ name: 'far', type: 'symlink', linkname: join(dir, 'a.tar') });
    archive.finalize();
    expect(await contentsOf(await buffer(archive))).to.deep.equal({ up: 'inside', 'a/near': 'inside' });
    expect(await readdir(dir)).to.deep.equal(['a.tar']);
  });

  it('gives a layer the same digest however its content is cut', () =>
    Spool.during(async (spool) => {
      const content = randomBytes(400_000).toString('hex');
      const cuts = [bytesOf(content), joinBytes(content.match(/.{1,7001}/g)?.map(bytesOf) ?? [])];
      const [whole, pieces] = await Promise.all(cuts.map((cut) => buildLayer([{ name: 'f', content: cut }], spool)));
      expect(pieces?.digest).to.equal(whole?.digest);
    }));
});
