// Which proxy a host is reached through.
import { UsageError } from '../../util/errors.ts';
import { isMetadataService, LOOPBACK, matchesAny } from './hosts.ts';

export interface ProxySettings {
  readonly https?: URL;
  readonly http?: URL;
  /** As in NO_PROXY: `*`, domains, addresses, either with a port, and CIDR ranges. */
  readonly bypass: readonly string[];
}

export function proxyFor(url: URL, settings: ProxySettings | undefined): URL | undefined {
  if (!settings || isMetadataService(url) || matchesAny(url, settings.bypass)) return undefined;
  return url.protocol === 'https:' ? settings.https : settings.http;
}

export function proxySettingsOf(env: NodeJS.ProcessEnv): ProxySettings {
  return { https: proxyIn(env, 'HTTPS_PROXY'), http: proxyIn(env, 'HTTP_PROXY'), bypass: bypassIn(env) };
}

/** The proxy for one server. A variable that does not apply to it may hold anything. */
export function environmentProxyFor(url: URL, env: NodeJS.ProcessEnv): URL | undefined {
  if (matchesAny(url, bypassIn(env))) return undefined;
  return proxyIn(env, url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
}

/** `subject` names the setting in the error. The value may hold a password, so it is not repeated. */
export function parseProxy(text: string, subject: string): URL {
  const address = text.includes('://') ? text.trim() : `http://${text.trim()}`;
  if (/^(https?|socks5h?):/i.test(address) && URL.canParse(address)) return new URL(address);
  throw new UsageError(
    `${subject} must be an http://, https:// or socks5:// address, such as http://proxy.example.com:3128.`,
  );
}

function proxyIn(env: NodeJS.ProcessEnv, name: string): URL | undefined {
  const text = env[name] || env[name.toLowerCase()];
  return text ? parseProxy(text, name) : undefined;
}

/** This machine is never reached through a proxy. */
function bypassIn(env: NodeJS.ProcessEnv): string[] {
  return [...(env['NO_PROXY'] || env['no_proxy'] || '').split(/[\s,]+/).filter(Boolean), ...LOOPBACK];
}
