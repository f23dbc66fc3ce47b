import { expect } from 'chai';
import fc from 'fast-check';
import { nextLink, parseChallenges, preferredChallenge } from './challenge.ts';
import { retryAfterMs } from './retry.ts';

describe('registry headers', () => {
  it('prefers Bearer, and keeps commas and escapes within quotes', () => {
    const header = 'Basic realm="x", BEARER Realm="https://a/t?x=1",scope="repository:a:pull,push" , service=s,e="\\""';
    const { scheme, parameters = [] } = preferredChallenge(header) ?? {};
    expect(scheme).to.equal('bearer');
    const expected = { realm: 'https://a/t?x=1', scope: 'repository:a:pull,push', service: 's', e: '"' };
    expect(Object.fromEntries(parameters)).to.deep.equal(expected);
  });

  it('answers no scheme that it does not know', () =>
    expect(preferredChallenge('Negotiate abc==')).to.equal(undefined));

  it('reads back any parameters', () => {
    const parameters = fc.dictionary(fc.stringMatching(/^[a-z]{1,8}$/), fc.string());
    const property = fc.property(parameters, (given) => {
      const quoted = Object.entries(given).map(([name, value]) => `${name}="${value.replace(/["\\]/g, '\\$&')}"`);
      const [challenge] = parseChallenges(`Bearer ${quoted.join(',')}`);
      expect([...(challenge?.parameters ?? [])]).to.deep.equal(Object.entries(given));
    });
    fc.assert(property, { seed: 7, numRuns: 500 });
  });

  it('gets through any header, however long and repetitive', () => {
    const noise = fc.array(fc.constantFrom('Bearer', 'a', '=', '"', '\\', ',', ' ', '<', '>', ';', 'rel'), {
      minLength: 1,
    });
    const property = fc.property(noise, fc.constantFrom(1, 400), (pieces, times) => {
      const header = pieces.join('').repeat(times);
      expect(parseChallenges(header).every(({ scheme }) => scheme !== '')).to.equal(true);
      expect(header).to.include(nextLink(header) ?? '');
    });
    fc.assert(property, { seed: 7, numRuns: 1000 });
  });

  it('finds the next page among other links', () => {
    expect(nextLink('</a>; rel="prev", </b?last=x,y>; rel="next"')).to.equal('/b?last=x,y');
    expect(nextLink('</a>; rel=prev')).to.equal(undefined);
  });

  it('reads Retry-After as seconds or as a date', () => {
    const after = (text: string) => retryAfterMs({ header: () => text }, 0);
    expect(['2', 'Thu, 01 Jan 1970 00:00:05 GMT', 'soon'].map(after)).to.deep.equal([2000, 5000, undefined]);
  });
});
