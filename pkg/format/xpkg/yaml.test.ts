import { expect } from 'chai';
import fc from 'fast-check';
import { splitDocuments } from './yaml.ts';

describe('splitting a YAML stream', () => {
  async function documentsOf(...chunks: Buffer[]) {
    const found = [];
    for await (const document of splitDocuments(chunks)) found.push(document);
    return found;
  }

  it('splits at separator lines alone', async () => {
    const documents = await documentsOf(Buffer.from('---\na: |\n  ---\n----\n--- # note\r\nb: 1\n---'));
    const found = documents.map(({ bytes, line }) => [line, bytes.toString()]);
    expect(found).to.deep.equal([
      [2, 'a: |\n  ---\n----\n'],
      [6, 'b: 1\n'],
    ]);
  });

  it('gives the same documents however the stream is cut', async () => {
    const stream = fc.array(fc.constantFrom('---', '\n', '\n', '-', ' ', '#', 'é', '\r'), { size: 'medium' });
    const property = fc.asyncProperty(stream, fc.integer({ min: 1, max: 9 }), async (pieces, step) => {
      const bytes = Buffer.from(pieces.join(''));
      const chunks = Array.from({ length: Math.ceil(bytes.length / step) }, (_, n) =>
        bytes.subarray(n * step, (n + 1) * step),
      );
      expect(await documentsOf(...chunks)).to.deep.equal(await documentsOf(bytes));
    });
    await fc.assert(property, { seed: 7, numRuns: 500 });
  });
});
