import { expect } from 'chai';
import { providerOf } from '../../../test/support/state.ts';
import { listedReference } from './seed.ts';

describe("a package on the manager's command line", () => {
  // What was listed at the last start, what is installed, what is listed now, and the result.
  const cases = {
    'keeps an upgrade by hand across a restart': ['v1.0.0', 'v2.0.0', 'v1.0.0', 'v2.0.0'],
    'keeps a downgrade by hand across a restart': ['v2.0.0', 'v1.0.0', 'v2.0.0', 'v1.0.0'],
    'follows the list down when that changes': ['v2.0.0', 'v2.0.0', 'v1.0.0', 'v1.0.0'],
    'moves up with no record': [undefined, 'v1.0.0', 'v1.1.0', 'v1.1.0'],
    'does not move down with no record': [undefined, 'v2.0.0', 'v1.0.0', 'v2.0.0'],
    'stays when there is no record and no order': [undefined, 'main', 'v1.0.0', 'main'],
  };
  for (const [title, tags] of Object.entries(cases)) {
    it(title, () => {
      const [recorded, installed, listed, expected] = tags.map((tag) => tag && `r.example.com/acme/s3:${tag}`);
      const metadata = { annotations: recorded ? { 'state.xfam.dev/listed': recorded } : {} };
      expect(listedReference(providerOf('s3', { metadata, spec: { package: installed } }), listed)).to.equal(expected);
    });
  }
});
