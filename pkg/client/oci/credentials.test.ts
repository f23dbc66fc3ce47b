import { expect } from 'chai';
import { bestLogin, loginsInSecret } from './credentials.ts';
import { parseReference } from './reference.ts';

const base64 = (text: string) => Buffer.from(text).toString('base64');

describe('credentials', () => {
  const cases: readonly (readonly [why: string, keys: string[], image: string, chosen: number | undefined])[] = [
    ['the longer path wins', ['r.io', 'r.io/team', 'r.io/other'], 'r.io/team/a', 1],
    ['a name beats a wildcard', ['eu.r.io', '*.r.io'], 'eu.r.io/ab', 0],
    ['a wildcard covers part of a label', ['e*-1.r.io'], 'eu-1.r.io/ab', 0],
    ['a wildcard spans no dot', ['*.io'], 'eu.r.io/ab', undefined],
    ['the port must match', ['r.io', 'r.io:5001'], 'r.io:5000/ab', undefined],
    ['a host is no prefix', ['r.io'], 'r.io.evil.test/ab', undefined],
    ['the first of equal keys wins', ['https://r.io/v2/', 'r.io'], 'r.io/ab', 0],
    ["Docker Hub's old key counts", ['https://index.docker.io/v1/'], 'docker.io/a/b', 0],
  ];
  for (const [why, keys, image, chosen] of cases) {
    it(why, () => {
      const logins = keys.map((key, index) => ({ key, credential: { origin: String(index) } }));
      expect(bestLogin(logins, parseReference(image))?.origin).to.equal(chosen?.toString());
    });
  }

  it('reads both types of pull secret, and a password with a colon', () => {
    const auths = { 'r.io': { auth: base64('me:a:b') }, 'empty.io': {} };
    for (const data of [{ '.dockerconfigjson': { auths } }, { '.dockercfg': auths }]) {
      const encoded = Object.fromEntries(Object.entries(data).map(([key, it]) => [key, base64(JSON.stringify(it))]));
      const logins = loginsInSecret(encoded, 'it') ?? [];
      expect(logins.map(({ credential }) => [credential.username, credential.password])).to.deep.equal([['me', 'a:b']]);
    }
    expect(loginsInSecret({ '.dockerconfigjson': base64('{') }, 'it')).to.equal(undefined);
  });
});
