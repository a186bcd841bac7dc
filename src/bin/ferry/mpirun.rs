//! `ferry mpirun`: becomes Open MPI's launcher, with both components selected.

use crate::Result;
use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

const SEARCH_PATH: &str = "OMPI_MCA_mca_base_component_path";
/// Open MPI 5 would hand the short name on to PMIx, which complains of what it finds there.
const SEARCH_PATH_OF_5: &str = "OMPI_MCA_opal_mca_base_component_path";

#[derive(clap::Args)]
pub struct Args {
    /// The arguments of mpirun
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// With its major version. The plain name may be another MPI's.
fn open_mpi() -> Result<(Command, u32)> {
    let probe = |name: &str| {
        let text =
            String::from_utf8(Command::new(name).arg("--version").output().ok()?.stdout).ok()?;
        let (_, version) = text.split_once("(Open MPI) ").or(text.split_once("(OpenRTE) "))?;
        Some((Command::new(name), version.split('.').next()?.parse().unwrap_or(0)))
    };
    let found = ["mpirun", "mpirun.openmpi"].into_iter().find_map(probe);
    Ok(found.ok_or("Open MPI's mpirun is not on the PATH; install it, or load its module")?)
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let program = env::current_exe()?;
    let components = program.ancestors().nth(2).unwrap_or(&program).join("lib/openmpi");
    let [has_osc, has_btl] =
        ["mca_osc_ferry.so", "mca_btl_ferry.so"].map(|name| components.join(name).exists());
    if !has_osc && !has_btl {
        let cure = "run `make install` where Open MPI's headers are, and use the ferry it installs";
        return Err(
            format!("ferry's components are not in {}; {cure}", components.display()).into()
        );
    }
    let mut search_path = components.into_os_string();
    search_path.push(":");
    search_path.push(
        [SEARCH_PATH, SEARCH_PATH_OF_5]
            .into_iter()
            .find_map(env::var_os)
            .unwrap_or_else(|| "SYSTEM_DEFAULT:USER_DEFAULT".into()),
    );

    let (mut mpirun, version) = open_mpi()?;
    if version >= 5 {
        mpirun.env_remove(SEARCH_PATH).env(SEARCH_PATH_OF_5, search_path);
    } else {
        mpirun.env(SEARCH_PATH, search_path);
    }
    if has_osc {
        mpirun.env("OMPI_MCA_osc", "ferry");
    }
    if has_btl {
        mpirun.envs([("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,ferry")]);
    }
    if has_osc != has_btl {
        let absent = if has_osc { "btl" } else { "osc" };
        eprintln!("ferry: {absent}/ferry is not installed, so Open MPI's own takes its place");
    }
    // Only variables of this form reach other hosts by themselves.
    let configs = ["OMPI_MCA_ferry_config", "FERRY_CONFIG"].map(env::var);
    let mut config = ferry::Config::default();
    configs.iter().flatten().try_for_each(|text| config.apply(text))?;
    mpirun.env("OMPI_MCA_ferry_config", config.to_string());
    Err(format!("could not start mpirun: {}", mpirun.args(&args.arguments).exec()).into())
}
