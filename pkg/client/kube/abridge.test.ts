import { expect } from 'chai';
import { isAbridged } from '../../../apis/kubernetes.ts';
import { abridged } from './abridge.ts';

const object = (annotations: Record<string, string>) => ({
  apiVersion: 'v1',
  kind: 'Thing',
  metadata: { name: 'a', annotations },
});

describe('abridged', () => {
  it('leaves small metadata as it is', () => {
    const small = object({ a: 'b' });
    expect(abridged(small)).to.equal(small);
  });

  it("drops a large value, and keeps xfam's state among any number of short ones", () => {
    expect(abridged(object({ a: 'b', large: 'x'.repeat(5000) })).metadata.annotations).to.eql({ a: 'b' });
    const state = { 'state.xfam.dev/applied': 'x'.repeat(100) };
    const many = abridged(
      object({ ...Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [`xfam.dev/${n}`, ''])), ...state }),
    );
    expect(isAbridged(many)).to.equal(true);
    expect(many.metadata.annotations).to.include(state);
    expect(JSON.stringify(many)).to.have.length.below(2048);
  });

  it('shows a change to what it dropped', () => {
    expect(abridged(object({ a: 'x'.repeat(5000) }))).to.not.eql(abridged(object({ a: 'y'.repeat(5000) })));
  });
});
