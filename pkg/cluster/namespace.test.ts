import { expect } from 'chai';
import { chooseNamespace } from './namespace.ts';

describe("the manager's namespace", () => {
  for (const [why, installed, former, asked, chosen] of [
    ['is the default in an empty cluster', [], [], undefined, 'crossplane-system'],
    ['is where a manager runs', ['upbound-system'], ['old'], undefined, 'upbound-system'],
    ['is where a manager last ran, if none runs', [], ['old'], undefined, 'old'],
    ['is as asked where no manager is seen', [], ['old'], 'mine', 'mine'],
    ['is as asked where one of two managers runs', ['one', 'two'], [], 'two', 'two'],
  ]) {
    it(why, () => expect(chooseNamespace({ installed, former }, asked)).to.equal(chosen));
  }

  it('is refused where the manager runs elsewhere', () => {
    expect(() => chooseNamespace({ installed: ['upbound-system'], former: [] }, 'crossplane-system')).to.throw(
      'No package manager runs in the namespace crossplane-system. One runs in upbound-system.',
    );
  });
});
