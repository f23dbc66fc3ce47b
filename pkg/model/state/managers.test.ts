import { expect } from 'chai';
import type { Deployment } from '../../../apis/builtin.ts';
import { managerOf } from './managers.ts';

function deployment(name: string, args: string, replicas = 1, app = name): Deployment {
  const template = { spec: { containers: [{ name, args: args.split(' ') }] } };
  const metadata = { name, labels: { 'app.kubernetes.io/name': app } };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { replicas, selector: {}, template } };
}

describe('managerOf', () => {
  const cases: [string, Deployment[], string[], string][] = [
    ['an empty namespace', [], [], 'none none'],
    ['a renamed Crossplane between two leases', [deployment('uxp', 'core start')], [], 'crossplane none'],
    ['a stopped Crossplane', [deployment('crossplane', 'core start', 0)], [], 'none none'],
    ['one whose pod is still leaving', [], ['crossplane-leader-election-rbac', 'xfam-rbac'], 'none crossplane'],
    ['xfam outside the cluster', [], ['xfam-packages', 'xfam-rbac'], 'xfam xfam'],
    ['xfam under the name crossplane', [deployment('crossplane', 'run', 1, 'xfam')], [], 'xfam xfam'],
    ['both', [deployment('crossplane', ''), deployment('xfam', 'run --only=rbac,families')], [], 'crossplane xfam'],
  ];
  for (const [what, deployments, live, expected] of cases) {
    it(`sees "${expected}" for ${what}`, () => {
      const presence = { deployments, isLive: (name: string) => live.includes(name) };
      expect(`${managerOf('packages', presence)} ${managerOf('rbac', presence)}`).to.equal(expected);
    });
  }
});
