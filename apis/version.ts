/** This release. A test keeps it equal to package.json and the chart. */
export const VERSION = '0.2.0';

/** The Crossplane release whose APIs xfam serves. A package's `crossplane.version` is checked against it. */
export const CROSSPLANE_VERSION = 'v2.3.4';
