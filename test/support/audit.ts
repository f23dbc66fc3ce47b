// What the API server saw.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Audited {
  readonly user: string;
  readonly verb: string;
  /** The plural, with `/status` for that subresource. Empty for discovery. */
  readonly resource: string;
  readonly name: string;
  readonly uri: string;
  readonly status: number;
  readonly dryRun: boolean;
  /** When it was answered, in milliseconds since 1970. */
  readonly at: number;
}

interface AuditEvent {
  readonly stage: string;
  readonly stageTimestamp: string;
  readonly verb: string;
  readonly requestURI: string;
  readonly user: { readonly username: string };
  readonly objectRef?: { readonly resource?: string; readonly subresource?: string; readonly name?: string };
  readonly responseStatus?: { readonly code: number };
}

/** Every finished request, watches and leases aside. */
export function readAudit(dir: string): Audited[] {
  const lines = readFileSync(join(dir, 'audit.log'), 'utf8').split('\n').slice(0, -1);
  return lines
    .map((line) => JSON.parse(line) as AuditEvent)
    .filter(
      ({ stage, verb, objectRef }) =>
        stage === 'ResponseComplete' && verb !== 'watch' && objectRef?.resource !== 'leases',
    )
    .map(({ user, verb, objectRef, requestURI, responseStatus, stageTimestamp }) => ({
      user: user.username,
      verb,
      resource: [objectRef?.resource, objectRef?.subresource].filter(Boolean).join('/'),
      name: objectRef?.name ?? '',
      uri: requestURI,
      status: responseStatus?.code ?? 0,
      dryRun: requestURI.includes('dryRun='),
      at: Date.parse(stageTimestamp),
    }));
}

/** Dry runs count, since they cost the API server as much. */
export function isWrite({ verb }: Audited): boolean {
  return /^(create|update|patch|delete)/.test(verb);
}

/** The requests that could change something, Events aside, as `patch providers/status aws-s3`. */
export function writesOf(requests: readonly Audited[]): string[] {
  return requests
    .filter((it) => isWrite(it) && it.resource !== 'events' && !it.dryRun)
    .map(({ verb, resource, name }) => `${verb} ${resource} ${name}`);
}
