import { expect } from 'chai';
import { withColour } from './colour.ts';

describe('colour', () => {
  for (const [text, coloured] of [
    ['Destroys     3 Buckets', '\u001b[31mDestroys\u001b[39m     3 Buckets'],
    ['s3  v1.0.0  Available  4', 's3  v1.0.0  \u001b[32mAvailable\u001b[39m  4'],
    ['warning: no error  here', '\u001b[33mwarning\u001b[39m: no error  here'],
    ['Held packages are Available', 'Held packages are Available'],
  ]) {
    it(`marks only the labels and states in "${text}"`, () => expect(withColour(text)).to.equal(coloured));
  }
});
