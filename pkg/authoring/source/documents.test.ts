import { buffer } from 'node:stream/consumers';
import { expect } from 'chai';
import { dump } from 'js-yaml';
import { Spool } from '../../client/oci/spool.ts';
import { stringifyJson } from '../../util/json.ts';
import { parseYaml } from '../../util/yaml/parse.ts';
import { WEBHOOK_CONVERSION, storeDocument, type StoredObject } from './documents.ts';

const version = (name: string, size: object, served = true) => ({
  name,
  served,
  storage: name === 'v2',
  schema: { openAPIV3Schema: { type: 'object', description: '\u0085\nspec:\n  decoy', properties: { size } } },
});

const crdWith = (versions: object[], conversion?: object) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'as.x.io', annotations: { note: 'spec:\n  group: decoy.io\n' } },
  spec: {
    group: 'x.io',
    scope: 'Cluster',
    names: { plural: 'as', kind: 'A' },
    versions,
    ...(conversion && { conversion }),
  },
});

const store = (text: string, conversionWebhook = false) =>
  Spool.during(async (spool) => {
    const [stored] = await storeDocument({ bytes: Buffer.from(text), line: 1 }, spool, { conversionWebhook });
    const object = stored as StoredObject;
    return { ...object, text: (await buffer(object.bytes.open())).toString() };
  });

describe('storeDocument', () => {
  const versions = [version('v1', { type: 'string' }), version('v2', { type: 'integer', maximum: 7 })];
  const crd = crdWith(versions);
  const spellings = {
    'as controller-gen writes it': dump(crd, { noArrayIndent: true }),
    'with four spaces': dump(crd, { indent: 4 }),
    'with Windows line ends': dump(crd).replaceAll('\n', '\r\n'),
    'with comments at its spec': dump(crd).replace('\nspec:\n', '\nspec: # a\n\n # b\n'),
    'in flow style': dump(crd, { flowLevel: 1 }),
    'with the strategy None': dump(crdWith(versions, { strategy: 'None' })),
  };
  for (const [how, spelling] of Object.entries(spellings)) {
    it(`keeps the bytes of a CRD ${how}, and adds nothing but the webhook`, async () => {
      const text = spelling.replace('maximum: 7', 'maximum: 9223372036854775807');
      expect(await store(text)).to.include({ text, unconverted: 'v1 and v2 differ in size' });

      const converted = await store(text, true);
      const written = parseYaml(text) as typeof crd;
      expect(converted.unconverted).to.equal(undefined);
      expect(parseYaml(converted.text)).to.deep.equal({
        ...written,
        spec: { ...written.spec, conversion: WEBHOOK_CONVERSION },
      });
      expect(stringifyJson(parseYaml(converted.text))).to.contain('9223372036854775807');
    });
  }

  it('leaves a webhook that the CRD declares as it is', async () => {
    const text = dump(crdWith(versions, { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1beta1'] } }));
    expect(await store(text, true)).to.include({ text });
  });

  const others: [why: string, other: object, loses: boolean][] = [
    ['lacks a field', version('v1', { type: 'object' }), true],
    [
      'has one more',
      version('v1', { type: 'object', properties: { a: { type: 'string' }, b: { type: 'string' } } }),
      true,
    ],
    [
      'only describes or checks otherwise',
      version('v1', { type: 'object', description: 'Old.', required: ['a'], properties: { a: { type: 'string' } } }),
      false,
    ],
    ['is not served', version('v1', { type: 'string' }, false), false],
  ];
  for (const [why, other, loses] of others) {
    it(`${loses ? 'wants a' : 'wants no'} webhook for a version that ${why}`, async () => {
      const stored = version('v2', { type: 'object', properties: { a: { type: 'string' } } });
      expect((await store(dump(crdWith([other, stored])))).unconverted !== undefined).to.equal(loses);
    });
  }
});
