// Holds xfam's judgement of a CRD to that of a real API server, both ways.
import { expect } from 'chai';
import { CRDS } from '../../apis/builtin.ts';
import { crdProblems } from '../../pkg/format/crd/validity.ts';
import { messageOf } from '../../pkg/util/errors.ts';
import { crd } from '../support/packages.ts';
import { startTestSandbox, type TestSandbox } from '../support/sandbox.ts';

const TEXT = { type: 'string' };
const PRESERVE = { 'x-kubernetes-preserve-unknown-fields': true };
const INT_OR_STRING = { 'x-kubernetes-int-or-string': true, anyOf: [{ type: 'integer' }, TEXT] };
const { spec: PLAIN } = crd('as.x.io');
const [V1] = PLAIN.versions;

const root = (openAPIV3Schema: object) => ({ versions: [{ ...V1, subresources: {}, schema: { openAPIV3Schema } }] });
const field = (size: unknown) => root({ type: 'object', properties: { size } });
const keyedList = (item: object) =>
  field({
    type: 'array',
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['id'],
    items: { type: 'object', properties: { id: TEXT }, ...item },
  });

/** What xfam says of a spec with these fields. Empty when it is valid. */
const CASES: [expected: string, fields: object][] = [
  ['2 storage versions', { versions: [V1, { ...V1, name: 'v2' }] }],
  ['0 storage versions', { versions: [{ ...V1, storage: false }] }],
  ['a version twice', { versions: [V1, { ...V1, storage: false }] }],
  ['v1 has no schema', { versions: [{ ...V1, schema: undefined }] }],
  ['jsonPath', { versions: [{ ...V1, additionalPrinterColumns: [{ name: 'A', type: 'string', jsonPath: 'a' }] }] }],
  ['needs a dot', { group: 'local' }],
  ['api-approved', { group: 'x.k8s.io' }],
  ['shortNames', { names: { ...PLAIN.names, shortNames: ['A'] } }],
  ['listKind', { names: { ...PLAIN.names, listKind: 'A' } }],
  ['preserveUnknownFields', { preserveUnknownFields: true }],
  ['conversion.strategy', { conversion: { strategy: 'webhook' } }],
  ['conversion.webhook', { conversion: { strategy: 'Webhook' } }],
  ['', { conversion: { strategy: 'None' }, preserveUnknownFields: false }],
  ['must be an object', root(TEXT)],
  ['additionalProperties', root({ type: 'object', additionalProperties: TEXT })],
  ['metadata', root({ type: 'object', properties: { metadata: { type: 'object', properties: { labels: TEXT } } } })],
  ['only within', root({ type: 'object', oneOf: [{ properties: { a: { minLength: 1 } } }] })],
  ['', root({ type: 'object', properties: { metadata: { type: 'object', properties: { name: TEXT } } } })],
  ['', root(PRESERVE)],
  ['size has no type', field({ description: 'Any.' })],
  ['size has no type', field(null)],
  ['size[*] has no type', field({ type: 'array', items: { minLength: 1 } })],
  ['size.* has no type', field({ type: 'object', additionalProperties: { minLength: 1 } })],
  ['the type "int"', field({ type: 'int' })],
  ['no items', field({ type: 'array' })],
  ['both properties and', field({ type: 'object', properties: { a: TEXT }, additionalProperties: false })],
  ['$ref', field({ ...TEXT, $ref: '#/a' })],
  ['uniqueItems', field({ type: 'array', items: TEXT, uniqueItems: true })],
  ['pattern', field({ ...TEXT, pattern: '^(?!a)' })],
  ['default of another type', field({ type: 'integer', default: '1' })],
  ['outside its enum', field({ ...TEXT, enum: ['a'], default: 'b' })],
  ['type within', field({ ...TEXT, oneOf: [TEXT] })],
  ['must be left out', field({ type: 'object', 'x-kubernetes-preserve-unknown-fields': false })],
  ['embedded-resource', field({ type: 'object', 'x-kubernetes-embedded-resource': true })],
  ['is no array', field({ ...TEXT, 'x-kubernetes-list-type': 'set' })],
  ['the key id', keyedList({})],
  ['a list of names', field({ ...TEXT, required: true })],
  ['"items" of size', field({ type: 'array', items: [TEXT] })],
  ['must be a mapping', field('string')],
  ['', keyedList({ required: ['id'] })],
  ['', field(INT_OR_STRING)],
  ['', field({ 'x-kubernetes-int-or-string': true, allOf: [{ anyOf: INT_OR_STRING.anyOf }], default: 1 })],
  ['', field({ ...PRESERVE, default: {} })],
  ['', field({ type: 'number', default: 1, nullable: true, enum: null })],
  ['', field({ ...TEXT, pattern: '^(?<a>\\pL)[[:alpha:]]\\z', uniqueItems: false })],
  ['', field({ type: 'object', properties: { type: TEXT, id: TEXT }, additionalProperties: true })],
  ['', field({ type: 'object', oneOf: [{ required: ['a'] }, { properties: { b: { minLength: 1 } } }] })],
];

describe('crdProblems', () => {
  let box: TestSandbox;
  before(async () => (box = await startTestSandbox()));
  after(() => box.stop());

  for (const [index, [expected, fields]] of CASES.entries()) {
    it(
      expected ? `refuses as the API server does: ${expected}` : `takes what the API server takes (${index})`,
      async () => {
        const spec = { ...PLAIN, ...fields };
        const object = { ...crd(`as.${spec.group}`), spec };
        const said = await Promise.resolve(object).then(crdProblems).then(String, messageOf);
        const answer = await box.kube
          .objects(CRDS)
          .create(object, { dryRun: true })
          .then(() => '', messageOf);
        expect(answer !== '', answer).to.equal(expected !== '');
        if (expected) expect(said).to.contain(expected);
        else expect(said).to.equal('');
      },
    );
  }
});
