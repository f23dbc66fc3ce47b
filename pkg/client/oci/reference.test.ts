import { expect } from 'chai';
import fc from 'fast-check';
import { UserError } from '../../util/errors.ts';
import { formatReference, parseReference, sourceOf, withVersion } from './reference.ts';

const DIGEST = `sha256:${'ab'.repeat(32)}`;

describe('image references', () => {
  const valid = {
    'r.io/a/b:v1': { registry: 'r.io', repository: 'a/b', tag: 'v1' },
    'R.io:5000/a_b': { registry: 'r.io:5000', repository: 'a_b' },
    '[::1]:5000/ab:V1.0': { registry: '[::1]:5000', repository: 'ab', tag: 'V1.0' },
    'localhost/ab': { registry: 'index.docker.io', repository: 'localhost/ab' },
    'docker.io/nginx': { registry: 'index.docker.io', repository: 'library/nginx' },
    [`r.io/ab:v1@${DIGEST}`]: { registry: 'r.io', repository: 'ab', tag: 'v1', digest: DIGEST },
  };
  for (const [text, reference] of Object.entries(valid)) {
    it(`reads ${text}`, () => expect(parseReference(text)).to.deep.equal(reference));
  }

  const invalid = {
    'https://r.io/ab': 'scheme',
    'r.io/Ab': 'lower-case',
    'r.io/a/../b': 'segment',
    'r.io/ab:': 'tag',
    'r.io/ab:..': 'tag',
    'r.io/ab:v1?x': 'tag',
    'r.io/ab@sha256:abc': 'digest',
    'r.io:99999/ab': 'host name',
  };
  for (const [text, word] of Object.entries(invalid)) {
    it(`refuses ${text}`, () => expect(() => parseReference(text)).to.throw(UserError, word));
  }

  it('takes off and replaces both tag and digest', () => {
    expect(sourceOf(`r.io:5000/ab:v1@${DIGEST}`)).to.equal('r.io:5000/ab');
    expect(withVersion('r.io:5000/ab:v1', DIGEST)).to.equal(`r.io:5000/ab@${DIGEST}`);
    expect(withVersion(`r.io/ab@${DIGEST}`, 'v2')).to.equal('r.io/ab:v2');
  });

  it('refuses any text, or reads it as something that stays itself in a URL', () => {
    const piece = fc.constantFrom('r.io', 'ab', '/', '/', ':', '@', '.', '..', '80', '[::1]', DIGEST, '%2e', '#', '\\');
    const texts = fc.array(fc.oneof({ arbitrary: piece, weight: 9 }, { arbitrary: fc.string(), weight: 1 }));
    const property = fc.property(texts, (pieces) => {
      let reference;
      try {
        reference = parseReference(pieces.join(''));
      } catch (error) {
        return void expect(error).to.be.instanceOf(UserError);
      }
      expect(parseReference(formatReference(reference))).to.deep.equal(reference);
      const path = `/v2/${reference.repository}/manifests/${reference.tag ?? 'latest'}`;
      expect(new URL(`https://${reference.registry}${path}`).pathname).to.equal(path);
    });
    fc.assert(property, { seed: 7, numRuns: 5000 });
  });
});
