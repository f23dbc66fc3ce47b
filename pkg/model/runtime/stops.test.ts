import { expect } from 'chai';
import { MEMBER_LABEL } from '../../../apis/metadata.ts';
import { revisionOf } from '../../../test/support/runtime.ts';
import { stateWith } from '../../../test/support/state.ts';
import { describeStop, findStop, parseStops } from './stops.ts';

describe('stops', () => {
  const revision = revisionOf('aws.s3', { family: 'provider-family-aws' });
  const provider = {
    apiVersion: 'v1',
    kind: 'Provider',
    metadata: { name: 'aws.s3', labels: { [MEMBER_LABEL]: 'aws' } },
  };

  for (const [data, words] of [
    [
      { 'package.aws.s3': '{"since":"noon","reason":"bug"}' },
      'Stopped since noon (bug). To start it again: xfam resume aws.s3',
    ],
    [{ 'family.provider-family-aws': '' }, 'xfam resume --family provider-family-aws'],
    [{ 'family.aws': 'written by hand' }, 'Stopped with the family aws (written by hand)'],
    [{ 'package.aws': '', 'family.aws.s3': '', note: '' }, undefined],
  ] as const) {
    it(`reads ${JSON.stringify(data)}`, () => {
      const stop = findStop(
        parseStops({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'x' }, data }),
        revision,
        stateWith({ provider }),
      );
      if (words === undefined) expect(stop).to.equal(undefined);
      else expect(stop && describeStop(stop)).to.contain(words);
    });
  }
});
