import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { dependencyName, revisionName } from './names.ts';
import { packageReferenceProblem } from './package.ts';
import { VERSION } from './version.ts';

describe('names', () => {
  const revisions = {
    'provider-aws-s3': 'provider-aws-s3-0123456789ab',
    'aws.s3.prod': 'aws-s3-prod-0123456789ab',
    'upbound-provider-azure-recoveryservicessiterecovery-eu':
      'upbound-provider-azure-recoveryservicessiterecover-0123456789ab',
  };
  for (const [name, expected] of Object.entries(revisions)) {
    it(`of a revision of ${name}`, () => expect(revisionName(name, 'sha256:0123456789abcdef')).to.equal(expected));
  }

  it('of dependencies', () => {
    expect(['upbound/provider-family-aws', 'my_org/a.b'].map(dependencyName)).to.deep.equal([
      'upbound-provider-family-aws',
      'myorg-a-b',
    ]);
  });
});

describe('spec.package', () => {
  const references = {
    '127.0.0.1:5000/a/b:v1': true,
    'r.io/a@sha256:0': true,
    'r.io/a:v1@sha256:0': true,
    'localhost:5000/a/b:v1': false,
    'r.io/a/b': false,
    'a/b:v1': false,
  };
  for (const [reference, valid] of Object.entries(references)) {
    it(`${valid ? 'takes' : 'refuses'} ${reference}`, () =>
      expect(packageReferenceProblem(reference) === undefined).to.equal(valid));
  }
});

describe('the version', () => {
  it('is that of the npm package and of the chart', () => {
    expect(JSON.parse(readFileSync('package.json', 'utf8')).version).to.equal(VERSION);
    expect(readFileSync('charts/xfam/Chart.yaml', 'utf8')).to.match(new RegExp(`^appVersion: '?${VERSION}'?$`, 'm'));
  });
});
