// A pool of HTTP connections, direct or through a proxy, for the API server and registries alike.
import { isIP } from 'node:net';
import { unescape } from 'node:querystring';
import { checkServerIdentity, createSecureContext, type ConnectionOptions } from 'node:tls';
import { Agent, buildConnector, Pool, ProxyAgent, type Dispatcher } from 'undici';
import { messageOf } from '../../util/errors.ts';
import { unbracketed } from './hosts.ts';
import { distinctCertificates } from './trust.ts';

export interface TlsSettings {
  /** PEM. Node's own authorities unless given. */
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly insecure?: boolean;
  /** The name or address that the server's certificate must have, if not the one that is dialled. */
  readonly serverName?: string;
}

export interface DispatcherOptions {
  readonly tls: TlsSettings;
  readonly proxy?: URL;
  /** PEM, for an https:// proxy. */
  readonly proxyCa?: string;
  readonly connectTimeoutMs: number;
  readonly pool: Pick<Pool.Options, 'connections' | 'keepAliveTimeout'>;
}

export function createDispatcher({
  tls,
  proxy,
  proxyCa,
  connectTimeoutMs: timeout,
  pool,
}: DispatcherOptions): Dispatcher {
  const connect = { ...tlsOptions(tls), timeout, autoSelectFamily: true };
  if (!proxy) return new Agent({ ...pool, connect });
  if (proxy.protocol.startsWith('socks')) {
    return new Agent({ ...pool, connect: throughSocks(proxy, buildConnector(connect), timeout) });
  }
  const login = proxy.username && `${unescape(proxy.username)}:${unescape(proxy.password)}`;
  return new ProxyAgent({
    ...pool,
    uri: proxy.origin,
    token: login ? `Basic ${Buffer.from(login).toString('base64')}` : undefined,
    requestTls: connect,
    proxyTls: { ...(proxy.protocol === 'https:' && tlsOptions({ ca: proxyCa, insecure: tls.insecure })), timeout },
    proxyTunnel: false,
    clientFactory: (origin, options) => new Pool(origin, { ...options, headersTimeout: 3 * timeout }),
  });
}

/** The options of `tls.connect` for these settings. */
export function tlsOptions({ ca, cert, key, insecure, serverName }: TlsSettings) {
  const name = serverName && unbracketed(serverName);
  // As in Go, any certificate that is given is trusted, also one that is not a root.
  const trusted = ca === undefined ? {} : { ca: distinctCertificates([ca]), allowPartialTrustChain: true };
  return {
    secureContext: createSecureContext({ ...trusted, cert, key }),
    rejectUnauthorized: !insecure,
    // TLS has no way to send an address as the server's name.
    ...(name && !isIP(name) && { servername: name }),
    ...(name && { checkServerIdentity: (_host, certificate) => checkServerIdentity(name, certificate) }),
  } satisfies ConnectionOptions;
}

/**
 * Connects through a SOCKS5 proxy, which resolves the host name, as it does for Go programs. undici's own SOCKS support
 * is experimental.
 */
function throughSocks(proxy: URL, startTls: buildConnector.connector, timeout: number): buildConnector.connector {
  const server = {
    type: 5,
    host: unbracketed(proxy.hostname),
    port: Number(proxy.port || 1080),
    userId: unescape(proxy.username),
    password: unescape(proxy.password),
  } as const;
  return (target, callback) => {
    const secure = target.protocol === 'https:';
    const destination = { host: unbracketed(target.hostname), port: Number(target.port || (secure ? 443 : 80)) };
    import('socks')
      .then(({ SocksClient }) =>
        SocksClient.createConnection({ command: 'connect', proxy: server, destination, timeout }),
      )
      .then(({ socket }) => (secure ? startTls({ ...target, httpSocket: socket }, callback) : callback(null, socket)))
      // The library's error holds the password.
      .catch((error: unknown) => callback(new Error(messageOf(error)), null));
  };
}
