// Plans for a cluster in which xfam manages some Providers, and Crossplane the rest.
import { expect } from 'chai';
import { MANAGED_LABEL, PAUSED } from '../../../apis/metadata.ts';
import { provider, stream } from '../../../test/plan/manifests.ts';
import { repositoryOf } from '../../../test/support/catalog.ts';
import { MemorySource } from '../../../test/support/memory-source.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { providerOf, stateWith } from '../../../test/support/state.ts';
import { parseGates } from '../../controller/gates.ts';
import { parseDocuments } from '../../format/manifests/document.ts';
import { parseFiles } from '../../format/manifests/files.ts';
import { withHandoverAnnotations } from '../../model/sharing/marks.ts';
import { versionLabel } from '../../model/solver/requirement.ts';
import { makePlan } from './plan.ts';

const labels = { [MANAGED_LABEL]: 'true' };
const file = (name, tag, metadata) => ({
  ...provider(name, repositoryOf(`${name}:${tag}`)),
  metadata: { name, ...metadata },
});
const installed = (name, metadata) => [
  providerOf(name, { metadata, spec: { package: repositoryOf(`${name}:v1.0.0`) } }),
  revisionOf(name, { spec: { image: repositoryOf(`${name}:v1.0.0`) } }),
];
const applied = { 'state.xfam.dev/declared-keys': JSON.stringify({ labels: [MANAGED_LABEL], annotations: [] }) };
const taken = (name) => installed(name, { labels, annotations: applied }).map(withHandoverAnnotations);

async function planOf(files, objects, manageProviders) {
  const source = new MemorySource()
    .publish('future:v2.0.0', [], {}, { crossplaneConstraint: '>=v9' })
    .publish('app:v2.0.0', [], { lib: '>=v2' })
    .publish('old:v2.0.0', [], { lib: '<v3' })
    .publish('greedy:v2.0.0', [], { lib: '>=v2', old: '>=v2' }, { kind: 'Configuration' })
    .publish('lib:v2.0.0', [])
    .publish('lib:v3.0.0', []);
  const declared = await parseFiles(parseDocuments('files', stream(files)));
  const options = { files: declared, set: 'default', namespace: 'ns', gates: parseGates(''), familyAccess: 'write' };
  const before = stateWith({ objects }, { manager: 'crossplane', manageProviders, assumesVersion: true });
  const { plan } = await makePlan({ before }, { ...options, openSource: async () => source });
  return [
    ...plan.packages.map((it) => `${it.name}:${versionLabel(it.to.reference)} ${it.outcome} under ${it.manager}`),
    ...plan.notices.map(({ code, harm }) => (harm && code === 'Handback' ? `${code} harm` : code)),
  ];
}

describe('a plan beside Crossplane', () => {
  const cases = {
    'holds the upgrade of a Provider that xfam has': [
      [file('future', 'v2.0.0', { labels })],
      taken('future'),
      ['future:v2.0.0 held under xfam', 'IncompatibleCrossplane'],
    ],
    'holds an upgrade that comes with the label': [
      [file('future', 'v2.0.0', { labels })],
      installed('future'),
      ['future:v2.0.0 held under xfam', 'IncompatibleCrossplane', 'Handover'],
    ],
    'tells of a handover': [[file('s3', 'v1.0.0', { labels })], installed('s3'), ['Handover']],
    'hands nothing back when the label goes': [[file('s3', 'v1.0.0')], taken('s3'), []],
    'names a hand-back as harm': [
      [file('s3', 'v1.0.0', { labels: { [MANAGED_LABEL]: 'false' } })],
      taken('s3'),
      ['Handback harm'],
    ],
    "tells that Crossplane's pause does nothing": [
      [file('s3', 'v1.0.0', { labels, annotations: { [PAUSED]: 'true' } })],
      taken('s3'),
      ['NotPaused'],
    ],
    'solves for new Providers that have the label, and for their dependency': [
      [file('app', 'v2.0.0', { labels }), file('old', 'v2.0.0', { labels })],
      [],
      [
        'acme-lib:v2.0.0 proceeds under xfam',
        'app:v2.0.0 proceeds under xfam',
        'old:v2.0.0 proceeds under xfam',
        'Handover',
      ],
    ],
    "gives Crossplane's Providers the highest dependency": [
      [file('app', 'v2.0.0')],
      taken('s3'),
      ['acme-lib:v3.0.0 proceeds under crossplane', 'app:v2.0.0 proceeds under crossplane'],
    ],
  };
  for (const [title, [files, objects, expected]] of Object.entries(cases))
    it(title, async () => expect(await planOf(files, objects, 'labelled')).to.have.members(expected));

  it('moves the Provider that Crossplane installs for a Configuration to a version that fits', async () => {
    expect(await planOf([{ ...file('greedy', 'v2.0.0'), kind: 'Configuration' }], [], 'all')).to.eql([
      'acme-lib:v2.0.0 proceeds under xfam',
      'acme-old:v2.0.0 proceeds under xfam',
      'greedy:v2.0.0 proceeds under crossplane',
    ]);
  });

  it('counts on no handover while xfam does not run', async () => {
    expect(await planOf([file('s3', 'v1.0.0', { labels })], installed('s3'), undefined)).to.eql([]);
  });
});
