import { expect } from 'chai';
import { assemble } from './assemble.ts';
import { parseMeta } from './meta.ts';

describe('spec.controller in a meta document', () => {
  const cases = [
    [
      { image: 'r.example.com/acme/s3-controller:v1' },
      /r\.example\.com\/acme\/s3-controller:v1.* DeploymentRuntimeConfig/,
    ],
    [{ permissionRequests: [{ verbs: ['get'] }] }, /permissionRequests, which only Crossplane 1 grants/],
    [{ permissionRequests: [] }, /^$/],
    [null, /^$/],
  ];
  for (const [controller, expected] of cases) {
    it(`${JSON.stringify(controller)} gives warnings that match ${expected}`, () => {
      const document = {
        apiVersion: 'meta.pkg.crossplane.io/v1',
        kind: 'Provider',
        metadata: { name: 's3' },
        spec: { controller },
      };
      expect(assemble([{ role: 'meta', meta: parseMeta(document, 'it') }]).warnings.join()).to.match(expected);
    });
  }
});
