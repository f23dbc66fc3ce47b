import { Readable } from 'node:stream';
import { expect } from 'chai';
import fc from 'fast-check';
import { jsonAt, parseInItems } from './json-scan.ts';

const text = fc.string({ unit: fc.constantFrom(...'"\\{}[]:,aé') });
const object = fc.dictionary(text, fc.oneof(text, fc.jsonValue()), { maxKeys: 4 });
const indent = fc.constantFrom(0, 1);
const plain = (value: unknown) => JSON.parse(JSON.stringify(value));

describe('scanning JSON', () => {
  it('finds the value that JSON.parse would', () => {
    const property = fc.property(object, indent, (inner, space) => {
      const json = Buffer.from(JSON.stringify({ before: inner, inner, after: [inner] }, undefined, space));
      for (const [key, value] of Object.entries(inner)) {
        expect(JSON.parse(String(jsonAt(json, 'inner', key)))).to.eql(plain(value));
      }
      expect(jsonAt(json, 'inner', 'absent')).to.equal(undefined);
    });
    fc.assert(property, { seed: 3, numRuns: 300 });
    expect(String(jsonAt(Buffer.from('{"a":1,"\\u0061":2}'), 'a'))).to.equal('2');
  });

  it('gives the items of a list, however the stream is cut', async () => {
    const property = fc.asyncProperty(
      fc.array(object),
      indent,
      fc.integer({ min: 1, max: 40 }),
      async (items, space, step) => {
        const metadata = { nested: { list: [{}] } };
        const json = Buffer.from(JSON.stringify({ metadata, items, last: metadata }, undefined, space));
        const chunks = Array.from({ length: Math.ceil(json.length / step) }, (_, n) =>
          json.subarray(n * step, (n + 1) * step),
        );
        const seen: unknown[] = [];
        const outline = await parseInItems(Readable.from(chunks), (item) => seen.push(item));
        expect([seen, outline]).to.eql([plain(items), { metadata, items: items.map(() => null), last: metadata }]);
      },
    );
    await fc.assert(property, { seed: 3, numRuns: 100 });
  });
});
