// The packages of the model cluster. Version 3 breaks stored objects, the runtime of version 4 never starts, version 5
// drops a stored API version, and resources stop being Synced under version 6.
import { CRD } from '../../apis/installed.ts';
import { FAMILY_LABEL } from '../../apis/metadata.ts';
import { reading } from './memory-source.ts';

export const CRD_NAMES = ['as.x.io', 'bs.x.io', 'cs.x.io', 'ds.x.io', 'es.x.io'];
const [A, B, C, D, E] = CRD_NAMES;

/** A family whose config provider is `kin`. Each member has one CRD, named after it. */
export const FAMILY = 'kin';
export const SERVICES = ['ant', 'bee', 'cat', 'dog'];
const isMember = (name) => name === FAMILY || SERVICES.includes(name);

const CRDS = {
  monolith: (version) => (version === '2' ? [A, B] : [A, B, C]),
  one: (version) => (version === '2' ? [A, C] : [A]),
  two: (version) => (version === '3' ? [B, C] : [B]),
  config: () => [D],
  service: () => [E],
  platform: () => [],
};
const NEEDS = {
  service: (version) => ({ config: version === '1' ? '<3' : `>=${version}` }),
  platform: (version) => ({ service: version === '1' ? '1' : '>=2, <4' }),
};
/** `twin` is a second Provider of the package `one`. */
export const NAMES = [...Object.keys(CRDS), 'twin'];

export const kindOfModel = (name) => (name === 'platform' ? 'Configuration' : 'Provider');
export const referenceOf = (name, version) => `r.io/acme/${name === 'twin' ? 'one' : name}:v${version}.0.0`;
export const versionIn = (reference) => /:v(\d)/.exec(reference)[1];

export function contentOf(reference) {
  const [name, version] = [/acme\/(\w+)/.exec(reference)[1], versionIn(reference)];
  const dependencies = Object.entries(
    SERVICES.includes(name) ? { [FAMILY]: `>=${version}` } : (NEEDS[name]?.(version) ?? {}),
  ).map(([needed, constraint]) => ({
    kind: 'Provider',
    package: `r.io/acme/${needed}`,
    constraint,
  }));
  const capabilities = name === 'monolith' ? ['safe-start'] : [];
  const summary = (crd) => ({
    name: crd,
    group: 'x.io',
    plural: crd.split('.')[0],
    kind: 'Thing',
    versions: [],
    conversionWebhook: false,
  });
  const crds = (isMember(name) ? [`${name}s.x.io`] : CRDS[name](version)).map((crd) => ({
    apiVersion: 'v1',
    kind: CRD,
    name: crd,
    hash: version,
    crd: summary(crd),
  }));
  const compositions =
    name === 'platform' ? [{ apiVersion: 'v1', kind: 'Composition', name: 'network', hash: version }] : [];
  return {
    digest: `sha256:${version}${[...NAMES, FAMILY, ...SERVICES].indexOf(name).toString(16)}${'0'.repeat(62)}`,
    meta: {
      kind: kindOfModel(name),
      name,
      labels: isMember(name) ? { [FAMILY_LABEL]: FAMILY } : {},
      annotations: {},
      dependencies,
      capabilities,
    },
    warnings: [],
    objects: [...crds, ...compositions],
    ...reading(({ kind, name }) => ({ apiVersion: 'v1', kind, metadata: { name }, spec: { version } })),
  };
}

export const MODEL_SOURCE = {
  resolve: async (reference) => contentOf(reference).digest,
  tags: async () => ['1', '2', '3', '4', '5'].map((version) => `v${version}.0.0`),
  load: async (reference) => contentOf(reference),
  meta: async (reference) => contentOf(reference),
};
