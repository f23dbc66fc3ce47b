// Which proxy a host is reached through.
import { UsageError } from '../../util/errors.ts';
import { isMetadataService, LOOPBACK, matchesAny } from './hosts.ts';

export interface ProxySettings {
  readonly https?: URL;
  readonly http?: URL;
  /** As in NO_PROXY: `*`, domains, addresses, either with a port, and CIDR ranges. */
  readonly bypass: readonly string[];
}

/** The proxy through which `url` is reached, or undefined for a direct connection. */
export function proxyFor(url: URL, settings: ProxySettings | undefined): URL | undefined {
  if (!settings || isMetadataService(url) || matchesAny(url, settings.bypass)) return undefined;
  return url.protocol === 'https:' ? settings.https : settings.http;
}

export function proxySettingsOf(env: NodeJS.ProcessEnv): ProxySettings {
  return {
    https: proxyFromVariable(env, 'HTTPS_PROXY'),
    http: proxyFromVariable(env, 'HTTP_PROXY'),
    bypass: bypassedHosts(env),
  };
}

/**
 * The proxy that the environment sets for one URL. Only the variable for that URL's scheme is parsed, so the other may
 * be invalid.
 */
export function environmentProxyFor(url: URL, env: NodeJS.ProcessEnv): URL | undefined {
  if (matchesAny(url, bypassedHosts(env))) return undefined;
  return proxyFromVariable(env, url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
}

/**
 * Parses a proxy's address. The error names the setting by `subject` and does not quote the value, which may hold a
 * password.
 */
export function parseProxy(text: string, subject: string): URL {
  const address = text.includes('://') ? text.trim() : `http://${text.trim()}`;
  if (/^(https?|socks5h?):/i.test(address) && URL.canParse(address)) return new URL(address);
  throw new UsageError(
    `${subject} must be an http://, https:// or socks5:// address, such as http://proxy.example.com:3128.`,
  );
}

function proxyFromVariable(env: NodeJS.ProcessEnv, name: string): URL | undefined {
  const text = env[name] || env[name.toLowerCase()];
  return text ? parseProxy(text, name) : undefined;
}

/** The entries of NO_PROXY, plus loopback, which is never reached through a proxy. */
function bypassedHosts(env: NodeJS.ProcessEnv): string[] {
  return [...(env['NO_PROXY'] || env['no_proxy'] || '').split(/[\s,]+/).filter(Boolean), ...LOOPBACK];
}
