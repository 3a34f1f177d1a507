//! What the fuzz targets for models share.

use tenure_runtime::{Cpu, Error, Model, Options};

/// Plans a model for fixed and for bounded shapes. It may be refused, but never by the checker.
pub fn plan(model: Result<Model, Error>) {
    let Ok(model) = model.map_err(|error| error.to_string()) else {
        return;
    };
    let symbols = || {
        model
            .graph()
            .symbols()
            .iter()
            .filter(|symbol| !symbol.is_run_time())
    };
    let fixed = symbols().fold(Options::new(), |options, symbol| {
        options.dim(symbol.name(), 4)
    });
    let bounded = symbols().fold(Options::new().fuse(false), |options, symbol| {
        options.max(symbol.name(), 9)
    });
    for options in [fixed, bounded] {
        match model.plan(&Cpu::default(), &options) {
            Err(Error::Plan(tenure_runtime::plan::Error::Check(fault))) => panic!("{fault}"),
            planned => drop(planned.map_err(|error| error.to_string())),
        }
    }
}
