// Docker's `certs.d`: a folder for each registry, with its CAs (`*.crt`) and a client certificate (`*.cert`, `*.key`).
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { TlsSettings } from '../net/dispatcher.ts';

/** By `host[:port]`. The first root that has a host wins. What cannot be read, as a key for root alone, is skipped. */
export async function dockerCertificates(roots: readonly string[]): Promise<Map<string, TlsSettings>> {
  const hosts = new Map<string, TlsSettings>();
  for (const root of roots) {
    for (const name of await namesIn(root)) {
      const host = name.toLowerCase().replace(/:443$/, '');
      if (!hosts.has(host)) hosts.set(host, await settingsIn(join(root, name)));
    }
  }
  return hosts;
}

async function settingsIn(folder: string): Promise<TlsSettings> {
  const names = await namesIn(folder);
  const read = (name: string) => readFile(join(folder, name), 'utf8').catch(() => '');
  const ca = (await Promise.all(names.filter((name) => name.endsWith('.crt')).map(read))).join('\n');
  const client = names.find((name) => name.endsWith('.cert'));
  const [cert, key] = client ? await Promise.all([read(client), read(client.replace(/cert$/, 'key'))]) : [];
  return cert && key ? { ca, cert, key } : { ca };
}

async function namesIn(folder: string): Promise<string[]> {
  return (await readdir(folder).catch((): string[] => [])).sort();
}
