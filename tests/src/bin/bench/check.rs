//! Whether the time of `check` grows in step with its input.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use flaregate_tests::sandbox::{Yaml, binary, fixture};

use crate::routes::median;
use crate::scorecard::Scorecard;

const FEW: usize = 400;
const GROWTH: usize = 8;

pub fn run(scorecard: &mut Scorecard) -> Result<()> {
    let [few, many] = [seconds(FEW)?, seconds(FEW * GROWTH)?];
    scorecard.note(&format!("{FEW} Gateways, each with a route"), few * 1000.0, "ms");
    scorecard.note(&format!("{} Gateways", FEW * GROWTH), many * 1000.0, "ms");
    scorecard.at_most("the time for each, the second against the first", many / few / GROWTH as f64, "times", 1.25);
    Ok(())
}

/// There is a tunnel for every hundred.
fn seconds(gateways: usize) -> Result<f64> {
    let mut manifests = vec![fixture::class(), fixture::service()];
    manifests.extend((0..gateways / 100).map(|index| fixture::tunnel_named(&format!("t{index}"))));
    for index in 0..gateways {
        let name = format!("g{index}");
        manifests.push(fixture::gateway().name(&name).annotation("cfgate.io/tunnel-ref", &format!("t{}", index / 100)));
        manifests
            .push(fixture::route_for(&name, &format!("{name}.example.com")).set("/spec/parentRefs/0/name", &*name));
    }
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, manifests.yaml())?;
    let once = |_| {
        let began = Instant::now();
        let status =
            Command::new(binary("flaregate-webhook")?).arg("check").arg(file.path()).stdout(Stdio::null()).status()?;
        ensure!(status.success(), "check refuses the files");
        Ok(began.elapsed().as_secs_f64())
    };
    Ok(median((0..5).map(once).collect::<Result<_>>()?))
}
