import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { temporaryFolders } from '../../../test/supply/fixtures.ts';
import { PackageCache, type CacheEvent } from './cache.ts';

const HOUR = 3_600_000;

describe('the cache', () => {
  const folder = temporaryFolders();
  const filesIn = (dir: string) => readdirSync(join(dir, 'entries')).map((name) => join(dir, 'entries', name));
  const held = (cache: PackageCache, ...keys: string[]) => keys.map((key) => cache.get(key)?.toString());

  it('takes a damaged or swapped file for a miss, and writes over it', async () => {
    const [cacheDir, events] = [folder(), [] as CacheEvent[]];
    const cache = new PackageCache({ cacheDir, onCache: (event) => events.push(event) });
    await Promise.all([cache.put('a', 'one'), cache.put('b', 'two')]);
    const [first = '', second = ''] = filesIn(cacheDir);
    writeFileSync(second, readFileSync(first));
    writeFileSync(first, readFileSync(first).subarray(0, -1));
    expect(held(cache, 'a', 'b')).to.deep.equal([undefined, undefined]);
    expect(events).to.include('damaged');
    await cache.put('a', 'one');
    expect(held(new PackageCache({ cacheDir }), 'a')).to.deep.equal(['one']);
  });

  it('evicts what was used longest ago, and nothing that is not its own', async () => {
    const cacheDir = folder();
    mkdirSync(join(cacheDir, 'entries'));
    writeFileSync(join(cacheDir, 'entries', 'notes.txt'), 'x'.repeat(50_000));
    let time = Date.now();
    const options = { cacheDir, cacheBytes: 3 * 4096, now: () => (time += HOUR) };
    const cache = new PackageCache(options);
    for (const key of ['a', 'b', 'c']) await cache.put(key, key);
    cache.get('a');
    await cache.put('d', 'd');
    expect(held(cache, 'a', 'b', 'c', 'd')).to.deep.equal(['a', undefined, 'c', 'd']);
    await new PackageCache(options).put('e', 'e');
    expect(filesIn(cacheDir))
      .to.have.length(4)
      .and.include(join(cacheDir, 'entries', 'notes.txt'));
  });

  it('turns to memory rather than evict what is in use', async () => {
    const cacheDir = folder();
    const cache = new PackageCache({ cacheDir, cacheBytes: 4096 });
    for (const key of ['a', 'b', 'c']) await cache.put(key, key);
    expect(held(cache, 'a', 'b', 'c')).to.deep.equal(['a', 'b', 'c']);
    expect(filesIn(cacheDir)).to.have.length(1);
  });

  it('works on when its folder is removed, or is no folder', async () => {
    const cacheDir = folder();
    const cache = new PackageCache({ cacheDir });
    await cache.put('a', 'a');
    rmSync(cacheDir, { recursive: true });
    await cache.put('b', 'b');
    expect(filesIn(cacheDir)).to.have.length(1);
    rmSync(cacheDir, { recursive: true });
    writeFileSync(cacheDir, '');
    await cache.put('c', 'c');
    expect(held(cache, 'a', 'c')).to.deep.equal([undefined, 'c']);
  });
});
