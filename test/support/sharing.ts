// Providers, Configurations and Lock entries of a cluster that xfam shares with Crossplane.
import { FAMILY_LABEL, MANAGED_LABEL, PACKAGE_LABEL, RECORDED_META } from '../../apis/metadata.ts';
import { withHandoverAnnotations } from '../../pkg/model/sharing/marks.ts';
import { revisionOf } from './runtime.ts';
import { providerOf, stateWith } from './state.ts';

export const sourceNamed = (name) => `r.example.com/acme/${name}`;

/** A Provider and its running revision. `needs` are names, `wants` is a tag that does not run yet. */
export function running(name, { family, needs = [], labelled, taken, wants, source = name, ...metadata } = {}) {
  const dependencies = needs.map((need) => ({ kind: 'Provider', package: sourceNamed(need), constraint: '*' }));
  const provider = providerOf(name, {
    metadata: { labels: labelled === undefined ? {} : { [MANAGED_LABEL]: String(labelled) }, ...metadata },
    spec: { package: `${sourceNamed(source)}:${wants ?? 'v1'}` },
  });
  const revision = revisionOf(name, {
    metadata: {
      labels: { [PACKAGE_LABEL]: name, ...(family && { [FAMILY_LABEL]: family }) },
      annotations: { [RECORDED_META]: JSON.stringify({ dependencies, capabilities: [] }) },
      ownerReferences: [{ apiVersion: 'v1', kind: 'Namespace', name: 'kube-system', uid: 'anchor' }],
    },
    spec: { image: `${sourceNamed(source)}:v1` },
  });
  return taken ? [provider, revision].map(withHandoverAnnotations) : [provider, revision];
}

export function sharedState(objects, environment = {}) {
  return stateWith({ objects: objects.flat() }, { manager: 'crossplane', ...environment });
}
