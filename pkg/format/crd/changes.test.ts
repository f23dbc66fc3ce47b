import { expect } from 'chai';
import type { CustomResourceDefinition, JsonSchema } from '../../../apis/crd.ts';
import type { KubeObject } from '../../../apis/kubernetes.ts';
import { bucketCrd, list, map, object, OPEN, TEXT, version, WEBHOOK } from '../../../test/support/schemas.ts';
import { integerOf } from '../../util/json.ts';
import { compareCrds } from './changes.ts';
import { describeFindings, droppedFindings, buildFindings, withoutDeletedCrds } from './findings.ts';
import { withTouchedObjects, tallyPage, versionsToRead } from './judgement.ts';
import { bridgeVersion, sameSpec } from './spec.ts';
import fc from 'fast-check';

const INTEGER = { type: 'integer' };

function stored(fields: object, name = 'precious'): KubeObject {
  return { apiVersion: 's3.acme.io/v1', kind: 'Bucket', metadata: { name }, ...fields };
}

function check(before: CustomResourceDefinition, after: CustomResourceDefinition, ...objects: KubeObject[]) {
  const changes = compareCrds(before, after);
  const tallies = versionsToRead(changes).map((name) => tallyPage(changes, name, objects));
  return buildFindings(before, after, withTouchedObjects(changes, tallies));
}

const withSpec = (spec: JsonSchema) => bucketCrd([version('v1', { spec })]);
const withField = (x: JsonSchema | undefined) => withSpec(object(x ? { x } : {}));
const holdsOf = (...args: Parameters<typeof check>) => check(...args).filter(({ severity }) => severity === 'hold');

describe('a change to a field', () => {
  const intOrString = { 'x-kubernetes-int-or-string': true };
  const keyed = { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['id'] };
  // What changes, from, to, the finding, a value that it touches, and one that it spares.
  const breaking: [string, JsonSchema, JsonSchema | undefined, string, unknown, unknown][] = [
    ['removal', TEXT, undefined, 'FieldRemoved spec.x', 'a', undefined],
    ['removal of a defaulted field', { ...TEXT, default: 'a' }, undefined, 'FieldRemoved spec.x', 'b', 'a'],
    [
      'removal in a list',
      list(object({ y: TEXT })),
      list(object({})),
      'FieldRemoved spec.x[*].y',
      [{}, { y: '' }],
      [{}],
    ],
    [
      'removal in a map',
      map(object({ y: TEXT })),
      map(object({})),
      'FieldRemoved spec.x.*.y',
      { k: { y: 'a' } },
      { k: {} },
    ],
    ['closing an open object', OPEN, object({ y: TEXT }), 'FieldRemoved spec.x.*', { z: 1 }, { y: 'a' }],
    ['a map that becomes a struct', map(TEXT), object({ y: TEXT }), 'FieldRemoved spec.x.*', { z: 'a' }, { y: 'a' }],
    [
      'typing a key of an open object',
      OPEN,
      { ...OPEN, properties: { y: TEXT } },
      'FieldRetyped spec.x.y',
      { y: 1 },
      { z: 1 },
    ],
    ['a list that becomes an object', list(object({})), object({}), 'FieldRetyped spec.x', [{}], undefined],
    ['number to integer', { type: 'number' }, INTEGER, 'FieldRetyped spec.x', 1.5, 2],
    ['int-or-string to string', intOrString, TEXT, 'FieldRetyped spec.x', 80, 'http'],
    ['a requirement', object({ y: TEXT }), object({ y: TEXT }, ['y']), 'FieldRequired spec.x.y', {}, undefined],
    ['a new required field', object({}), object({ y: TEXT }, ['y']), 'FieldRequired spec.x.y', {}, undefined],
    ['a smaller enum', { ...TEXT, enum: ['a', 'b'] }, { ...TEXT, enum: ['a'] }, 'EnumNarrowed spec.x', 'b', 'a'],
    ['a first enum', TEXT, { ...TEXT, enum: ['a'] }, 'EnumNarrowed spec.x', 'b', 'a'],
    ['a higher minimum', { ...INTEGER, minimum: 0 }, { ...INTEGER, minimum: 1 }, 'BoundsNarrowed spec.x', 0, 1],
    [
      'an exclusive maximum',
      { ...INTEGER, maximum: 5 },
      { ...INTEGER, maximum: 5, exclusiveMaximum: true },
      'BoundsNarrowed spec.x',
      5,
      4,
    ],
    [
      'a maximum, for a 64-bit value',
      INTEGER,
      { ...INTEGER, maximum: 5 },
      'BoundsNarrowed spec.x',
      integerOf(2n ** 62n),
      5,
    ],
    ['a multiple', INTEGER, { ...INTEGER, multipleOf: 4 }, 'BoundsNarrowed spec.x', 6, 8],
    ['a length, in code points', TEXT, { ...TEXT, maxLength: 2 }, 'BoundsNarrowed spec.x', 'abc', '🪣🪣'],
    ['more items', list(TEXT), { ...list(TEXT), minItems: 1 }, 'BoundsNarrowed spec.x', [], ['a']],
    ['fewer keys', map(TEXT), { ...map(TEXT), maxProperties: 1 }, 'BoundsNarrowed spec.x', { a: '', b: '' }, { a: '' }],
    [
      'a keyed list',
      list(OPEN),
      { ...list(OPEN), ...keyed },
      'BoundsNarrowed spec.x',
      [{ id: 1 }, { id: 1, y: 2 }],
      [{ id: 1 }, { id: 2 }],
    ],
    [
      "a pattern in Go's syntax",
      TEXT,
      { ...TEXT, pattern: '(?i)^[[:alpha:]]+\\z' },
      'PatternChanged spec.x',
      'a1',
      'aB',
    ],
    [
      'a pattern that backtracks',
      TEXT,
      { ...TEXT, pattern: '^(a+)+$' },
      'PatternChanged spec.x',
      `${'a'.repeat(64)}!`,
      'aa',
    ],
  ];
  for (const [why, before, after, finding, touched, spared] of breaking) {
    it(`holds for ${why} only when an object is touched`, () => {
      const [from, to] = [withField(before), withField(after)];
      const holds = holdsOf(from, to, stored({ spec: { x: spared } }, 'spared'), stored({ spec: { x: touched } }));
      expect(holds.map(({ code, field }) => `${code} ${field}`)).to.eql([finding]);
      expect(holds[0]?.message)
        .to.include('Bucket precious')
        .and.include(finding.split(' ')[1])
        .and.not.include('spared');
      expect(check(from, to, stored({ spec: { x: spared } })).map(({ severity }) => severity)).to.eql(['warning']);
    });
  }

  const embedded = { 'x-kubernetes-embedded-resource': true };
  const harmless: [string, JsonSchema, JsonSchema][] = [
    ['integer to number', INTEGER, { type: 'number' }],
    ['string to int-or-string', TEXT, { ...intOrString, anyOf: [INTEGER, TEXT] }],

    ['a field that an open object goes on keeping', object({ y: TEXT }), OPEN],
    ['a struct that becomes a map of its type', object({ y: TEXT }), map(TEXT)],
    ['a larger enum', { ...TEXT, enum: ['a'] }, { ...TEXT, enum: ['a', 'b'] }],
    ['wider bounds', { ...INTEGER, minimum: 1, maximum: 2 }, { ...INTEGER, minimum: 0 }],
    ["an embedded resource's metadata", { ...object({ metadata: OPEN }), ...embedded }, { ...object({}), ...embedded }],
  ];
  for (const [why, before, after] of harmless) {
    it(`says nothing of ${why}`, () => expect(check(withField(before), withField(after))).to.eql([]));
  }

  it('lets the provider rewrite a status, unless it could no longer decode it', () => {
    const withStatus = (status: JsonSchema) => bucketCrd([version('v1', { status })]);
    const [before, bucket] = [withStatus(object({ y: TEXT })), stored({ status: { y: 'a' } })];
    expect(check(before, withStatus(object({ z: TEXT }, ['z'])), bucket).map(({ code }) => code)).to.eql([
      'SchemaChanged',
    ]);
    expect(holdsOf(before, withStatus(object({ y: INTEGER })), bucket)).to.have.length(1);
  });

  it("understands Upjet's rule for a required parameter, and admits to not knowing others", () => {
    const policies = ['*', 'Create', 'Update'].map((policy) => `'${policy}' in self.managementPolicies`).join(' || ');
    const rule = `!(${policies}) || has(self.forProvider.size) || (has(self.initProvider) && has(self.initProvider.size))`;
    const ruled = (text: string) => withSpec({ ...OPEN, 'x-kubernetes-validations': [{ rule: text }] });
    const specs = [{ forProvider: {} }, { initProvider: { size: 1 } }, { managementPolicies: ['Observe'] }];
    const [hold] = holdsOf(withSpec(OPEN), ruled(rule), ...specs.map((spec, at) => stored({ spec }, `b${at}`)));
    expect(hold).to.deep.include({ field: 'spec.forProvider.size', touched: { count: 1, names: ['b0'] } });
    expect(check(withSpec(OPEN), ruled('self.a > 1'))[0]).to.include({ severity: 'warning', code: 'ValidationAdded' });
  });

  it('warns older siblings of a new enum value in a ProviderConfig', () => {
    const config = (...values: string[]) =>
      bucketCrd([version('v1', { spec: { ...TEXT, enum: values } })], {
        names: { kind: 'ProviderConfig', plural: 'p' },
      });
    expect(check(config('Secret'), config('Secret', 'IRSA'))[0]?.message).to.match(/gains "IRSA".*older members/);
  });
});

describe('a change to versions', () => {
  const versions = (...names: string[]) => bucketCrd(names.map((name) => version(name, { spec: OPEN })));
  const codes = (...args: Parameters<typeof check>) =>
    check(...args).map(({ severity, code }) => `${severity} ${code}`);

  it('is refused for scope and kind, with or without objects', () => {
    const other = bucketCrd(versions('v1').spec.versions, {
      scope: 'Namespaced',
      names: { kind: 'Pail', plural: 'buckets' },
    });
    expect(codes(versions('v1'), other)).to.eql(['refused ScopeChanged', 'refused KindChanged']);
  });

  it('is refused for a version that the live CRD has ever stored, with the way on', () => {
    const live = { ...versions('v1', 'v2'), status: { storedVersions: ['v1', 'v2'] } };
    expect(describeFindings(check(live, versions('v2'), stored({})))).to.match(
      /^buckets.s3.acme.io: version v1 .*migrate-storage=true.* v2/,
    );
    expect(describeFindings(check(live, versions('v2'), stored({})), 'crossplane')).to.match(
      /\. First rewrite the objects as v2/,
    );
    expect(describeFindings(check(versions('v1'), versions('v2'), stored({})))).to.include('share no version');
    expect(codes(versions('v1', 'v2'), versions('v2'))).to.eql(['warning ServedVersionRemoved']);
  });

  it('holds for objects that were written in a version that goes, and warns if it is only no longer served', () => {
    const objects = [
      stored({ metadata: { name: 'old', managedFields: [{ apiVersion: 's3.acme.io/v1' }] } }),
      stored({}),
    ];
    const [hold] = holdsOf(versions('v1', 'v2'), versions('v2'), ...objects);
    expect(hold).to.deep.include({ code: 'StoredVersionDropped', touched: { count: 1, names: ['old'] } });
    const unserved = bucketCrd([{ ...version('v1', { spec: OPEN }), served: false }, version('v2', { spec: OPEN })]);
    expect(codes(versions('v1', 'v2'), unserved, ...objects)).to.eql(['warning ServedVersionRemoved']);
  });

  it('holds when objects could no longer be reached at all', () => {
    const unserved = bucketCrd([{ ...version('v1', { spec: OPEN }), served: false }]);
    expect(codes(versions('v1'), unserved, stored({}))).to.eql(['hold NothingServed']);
  });

  it('cannot be rolled back once storage moves to a version that the old release lacks', () => {
    expect(codes(versions('v1'), versions('v1', 'v2'))).to.eql(['warning Irreversible']);
    expect(codes(versions('v2', 'v1'), versions('v1', 'v2'))).to.eql([]);
  });

  it('holds when storage moves to a schema that prunes, unless a webhook converts', () => {
    const both = [version('v1', { spec: object({ x: TEXT }) }), version('v2', { spec: object({ y: TEXT }) })];
    const bucket = stored({ spec: { x: 'a' } });
    expect(holdsOf(withField(TEXT), bucketCrd(both), bucket)[0]?.message).to.include('when v1 is stored as v2');
    expect(holdsOf(withField(TEXT), bucketCrd(both, WEBHOOK), bucket)).to.eql([]);
  });

  it('migrates through the version that needs fewest moves', () => {
    expect(bridgeVersion(versions('v1', 'v2'), versions('v2', 'v3'))).to.equal('v2');
    expect(bridgeVersion(versions('v2', 'v3', 'v1'), versions('v2', 'v3'))).to.equal('v3');
    expect(bridgeVersion(versions('v1'), versions('v2'))).to.equal(undefined);
  });
});

describe('sameSpec', () => {
  it('ignores what the API server fills in or drops, and nothing else', () => {
    const names = { kind: 'Bucket', plural: 'buckets', singular: 'bucket', listKind: 'BucketList' };
    const live = bucketCrd([version('v1', { spec: object({ x: TEXT }) })], { names, conversion: { strategy: 'None' } });
    expect(sameSpec(live, withField({ ...TEXT, nullable: false, description: '', required: [] }))).to.equal(true);
    for (const more of [{ default: '' }, { maxLength: 0 }, { description: 'a' }]) {
      expect(sameSpec(live, withField({ ...TEXT, ...more })), JSON.stringify(more)).to.equal(false);
    }
  });
});

describe('describeFindings', () => {
  it('puts holds first, and says the same warning on many CRDs once', () => {
    const dropped = droppedFindings(new Map(Array.from({ length: 40 }, (_, at) => [`k${at}.acme.io`, at])));
    const buckets = Array.from({ length: 1500 }, (_, at) => stored({ spec: { x: 'a' } }, `b${at}`));
    expect(describeFindings([...dropped, ...check(withField(TEXT), withField(undefined), ...buckets)])).to.equal(
      'buckets.s3.acme.io: spec.x is removed, which would prune it from Bucket b0, b1, b2 and 1,497 more. ' +
        'No longer in the package, but kept for their objects: k1.acme.io, k2.acme.io, k3.acme.io and 36 more.',
    );
  });
});

describe('the judgement of random schemas', () => {
  const { schema } = fc.letrec<{ schema: JsonSchema }>((tie) => ({
    schema: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom<JsonSchema>(TEXT, INTEGER, { ...TEXT, enum: ['a'] }, { ...INTEGER, maximum: 1 }),
      tie('schema').map(list),
      tie('schema').map(map),
      fc
        .tuple(fc.dictionary(fc.constantFrom('p', 'q'), tie('schema')), fc.boolean(), fc.boolean())
        .map(([fields, strict, open]) => ({ ...(open && OPEN), ...object(fields, strict ? Object.keys(fields) : []) })),
    ),
  }));

  function valueOf(of: JsonSchema): fc.Arbitrary<unknown> {
    if (of.items) return fc.array(valueOf(of.items), { maxLength: 2 });
    if (typeof of.additionalProperties === 'object')
      return fc.dictionary(fc.constantFrom('p', 'r'), valueOf(of.additionalProperties));
    if (of.type !== 'object') return fc.constantFrom('a', 'b', 1, 2).filter((value) => survives(value, of));
    const fields = { ...(of['x-kubernetes-preserve-unknown-fields'] && { p: TEXT, r: INTEGER }), ...of.properties };
    const values = Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, valueOf(field)]));
    return fc.record(values, { requiredKeys: [...(of.required ?? [])] });
  }

  /** A plain validator: whether a value is valid and loses nothing. */
  function survives(value: unknown, of: JsonSchema | undefined): boolean {
    if (!of) return false;
    if (of.type === 'string') return typeof value === 'string' && (of.enum?.includes(value) ?? true);
    if (of.type === 'integer') return typeof value === 'number' && value <= (of.maximum ?? Infinity);
    if (of.items) return Array.isArray(value) && value.every((item) => survives(item, of.items));
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return false;
    const kept = ([name, inner]: [string, unknown]) => {
      const field = of.properties?.[name] ?? (of.additionalProperties as JsonSchema | undefined);
      return field ? survives(inner, field) : of['x-kubernetes-preserve-unknown-fields'];
    };
    return Object.entries(value).every(kept) && (of.required ?? []).every((name) => name in value);
  }

  it('holds exactly when an object would break or be pruned', () => {
    const cases = schema.chain((before) => fc.tuple(fc.constant(before), valueOf(before), schema));
    const property = fc.property(cases, ([before, spec, after]) => {
      expect(holdsOf(withSpec(before), withSpec(after), stored({ spec })).length === 0).to.equal(survives(spec, after));
      expect(compareCrds(withSpec(before), withSpec(before))).to.eql([]);
    });
    fc.assert(property, { seed: 4, numRuns: 3000 });
  });
});

describe('a default', () => {
  for (const [what, before, after, words] of [
    [
      'fills a new requirement',
      object({ y: TEXT }),
      object({ y: { ...TEXT, default: 'a' } }, ['y']),
      'x.y defaults to "a".',
    ],
    ['changes', { ...TEXT, default: 'a' }, { ...TEXT, default: 'b' }, 'spec.x defaults to "b" in place of "a"'],
    ['comes with a new field', undefined, { type: 'boolean', default: false }, 'spec.x defaults to false'],
  ]) {
    it(`that ${what} is reported, and holds nothing`, () => {
      const [finding, ...rest] = check(withField(before), withField(after), stored({ spec: {} }));
      expect([finding.severity, finding.code, rest]).to.eql(['warning', 'DefaultChanged', []]);
      expect(finding.message).to.contain(words);
    });
  }

  const inParameters = (fields) => withSpec(object({ forProvider: object(fields) }));
  const defaulted = { ...TEXT, default: 'a' };
  for (const [what, before, after, spec, held] of [
    ['an object leaves out', { x: TEXT }, { x: defaulted }, { forProvider: {} }, true],
    [
      'a list item leaves out',
      { l: list(object({})) },
      { l: list(object({ x: defaulted })) },
      { forProvider: { l: [{}] } },
      true,
    ],
    ['every object sets', { x: TEXT }, { x: defaulted }, { forProvider: { x: 'b' } }, false],
    ['is in an absent block', { b: object({}) }, { b: object({ x: defaulted }) }, { forProvider: {} }, false],
    ['is only observed', { x: TEXT }, { x: defaulted }, { forProvider: {}, managementPolicies: ['Observe'] }, false],
    [
      "is upjet's merge key",
      { l: list(object({})) },
      { l: list(object({ index: defaulted })) },
      { forProvider: { l: [{}] } },
      false,
    ],
  ]) {
    it(`for a parameter that ${what} ${held ? 'holds' : 'only warns'}`, () => {
      const findings = check(inParameters(before), inParameters(after), stored({ spec }));
      expect(findings.map(({ severity, code }) => `${severity} ${code}`)).to.eql([
        `${held ? 'hold' : 'warning'} DefaultChanged`,
      ]);
    });
  }
});

describe('a conversion webhook', () => {
  const site = object({ url: TEXT });
  const crdOf = (v2, conversion?) => {
    const crd = bucketCrd([
      version('v1', { spec: object({ web: list(site) }) }),
      version('v2', { spec: object({ web: v2 }) }),
    ]);
    const versions = crd.spec.versions.map((one) => ({ ...one, storage: one.name === 'v1' }));
    return { ...crd, spec: { ...crd.spec, versions, conversion } };
  };
  const webhook = { strategy: 'Webhook' };
  for (const [what, before, after, web, isHeld] of [
    ['goes over versions that differ', crdOf(site, webhook), crdOf(site), [{ url: 'a' }], true],
    ['goes where no object has the field', crdOf(site, webhook), crdOf(site), undefined, false],
    ['goes over versions that are alike', crdOf(list(site), webhook), crdOf(list(site)), [{ url: 'a' }], false],
    [
      "comes to an object that was stored in another version's shape",
      crdOf(site),
      crdOf(site, webhook),
      { url: 'a' },
      true,
    ],
    ['comes to objects of the stored shape', crdOf(site), crdOf(site, webhook), [{ url: 'a' }], false],
  ]) {
    it(`that ${what} ${isHeld ? 'holds' : 'does not hold'} the upgrade`, () => {
      const holds = holdsOf(before, after, stored({ spec: { web } }));
      expect(holds.length > 0).to.equal(isHeld);
      for (const { message } of holds) expect(message).to.contain('conversion webhook');
    });
  }
});

describe("an upgrade's warnings, once CRDs are deleted", () => {
  const changed = (crd) => ({
    severity: 'warning',
    code: 'SchemaChanged',
    crd,
    message: `${crd}: a field goes. Fine.`,
  });
  const many = ['a', 'b', 'c', 'd', 'e'].map((name) => `${name}.s3.acme.io`);
  const dropped = droppedFindings(new Map([['olds.acme.io', 2]]));
  const text = describeFindings([...many.map(changed), ...dropped]);
  const without = (...deleted) => withoutDeletedCrds(text, (crd) => !deleted.includes(crd));

  it('name only those that exist', () => {
    expect(without()).to.equal(text);
    expect(without('olds.acme.io')).to.equal(describeFindings(many.map(changed)));
    expect(without(...many)).to.equal(describeFindings(dropped));
    expect(without('olds.acme.io', many[0])).to.match(/object in b.s3.acme.io and c.s3.acme.io, among others.$/);
    expect(without('olds.acme.io', ...many)).to.equal('');
  });
});
