// The registry client. One is shared by a whole process, so that connections and tokens are too.
import { firstOf, type Keychain } from './credentials.ts';
import { Host, type RequestEvent } from './host.ts';
import { DOCKER_HUB, type Reference } from './reference.ts';
import { Repository } from './repository.ts';
import { RegistryTransport, type TransportOptions } from './transport.ts';

export interface RegistryOptions extends TransportOptions {
  /** The credentials of the machine that xfam runs on. It may use the transport to obtain them. */
  readonly keychain?: (transport: RegistryTransport) => Keychain;
  readonly onRequest?: (event: RequestEvent) => void;
}

export class RegistryClient {
  readonly #transport: RegistryTransport;
  readonly #keychain: Keychain | undefined;
  readonly #onRequest: RegistryOptions['onRequest'];
  readonly #hosts = new Map<string, Host>();

  constructor(options: RegistryOptions = {}) {
    this.#transport = new RegistryTransport(options);
    this.#keychain = options.keychain?.(this.#transport);
    this.#onRequest = options.onRequest;
  }

  /**
   * A client for one repository. Credentials from `keychain` take precedence over the machine's. No request is sent
   * yet.
   */
  repository(reference: Reference, keychain?: Keychain): Repository {
    const name = reference.registry === DOCKER_HUB ? 'registry-1.docker.io' : reference.registry;
    const host = this.#hosts.get(name) ?? new Host(name, this.#transport, this.#onRequest);
    this.#hosts.set(name, host);
    return new Repository(reference, host, this.#transport, firstOf(keychain, this.#keychain));
  }

  /** Aborts the requests in flight. Idle connections keep no process alive, so a command need not call this. */
  close(): Promise<void> {
    return this.#transport.close();
  }
}
