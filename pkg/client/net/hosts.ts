// Matches hosts against lists of domains and address ranges.
import { BlockList, isIP } from 'node:net';

export const LOOPBACK = ['localhost', '127.0.0.0/8', '::1'];
const PRIVATE = ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16'];
/** Where clouds serve instance credentials. */
const METADATA = ['169.254.0.0/16', 'fe80::/10', 'fd00:ec2::/32', 'metadata.google.internal'];

export function isLoopback(url: URL): boolean {
  return matchesAny(url, LOOPBACK);
}

/** Whether the host is on loopback or a private address. For these, xfam falls back to HTTP without `--plain-http`. */
export function isLocal(url: URL): boolean {
  return matchesAny(url, [...LOOPBACK, ...PRIVATE]);
}

export function isMetadataService(url: URL): boolean {
  return matchesAny(url, METADATA);
}

export function unbracketed(host: string): string {
  return host.replace(/^\[|\]$/g, '');
}

/** Whether the URL's host and port match any of the patterns, which are written as in NO_PROXY. */
export function matchesAny(url: URL, patterns: readonly string[]): boolean {
  const host = unbracketed(url.hostname).replace(/\.$/, '');
  const port = url.port || (url.protocol === 'https:' ? '443' : '80');
  return patterns.some((pattern) => matches(host, port, pattern.toLowerCase()));
}

function matches(host: string, port: string, pattern: string): boolean {
  if (pattern === '*') return true;
  const [address = '', bits] = pattern.split('/');
  if (isIP(address)) return inRange(host, address, bits);

  const [, name = '', wantedPort = port] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(pattern) ?? [];
  if (wantedPort !== port) return false;
  if (isIP(name)) return inRange(host, name, undefined);
  const domain = name.replace(/^\*(?=\.)/, '');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function inRange(host: string, address: string, bits: string | undefined): boolean {
  const familyOf = (text: string) => (isIP(text) === 6 ? 'ipv6' : 'ipv4');
  const width = isIP(address) === 6 ? 128 : 32;
  if (!isIP(host) || (bits !== undefined && !(/^\d+$/.test(bits) && Number(bits) <= width))) return false;
  const range = new BlockList();
  range.addSubnet(address, Number(bits ?? width), familyOf(address));
  return range.check(host, familyOf(host));
}
