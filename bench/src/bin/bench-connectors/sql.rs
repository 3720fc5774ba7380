//! A script of SQL. As in Flink, a `SELECT` ends in a checksum of the rows that are not retracted.

use riffle::{Context, ProcessFunction, Result, StreamEnv};
use riffle_bench::{Tally, checksum};
use riffle_sql::Functions;

#[derive(clap::Args)]
pub struct Args {
    script: String,
    output: String,
}

pub fn build(env: &StreamEnv, Args { script, output }: Args) -> Result<()> {
    let script = std::fs::read_to_string(script)?.replace("${OUTPUT}", &format!("{output}/0"));
    let count_char = |(text, wanted): (String, String)| {
        Ok(wanted.chars().next().map_or(0, |wanted| text.matches(wanted).count() as i64))
    };
    env.configure("table.local-time-zone", "UTC")?;
    riffle_sql::lines::add_script(
        env,
        &script,
        &Functions::new().scalar("count_char", count_char),
        |is_added, row| (is_added, checksum(row)),
        |changes| changes.process(|_| Ok(Changes::default())).print(),
    )
}

#[derive(Default)]
struct Changes(Tally);

impl ProcessFunction for Changes {
    type In = (bool, u64);
    type Out = String;

    fn process(&mut self, (is_added, sum): (bool, u64), _: &mut Context<String>) -> Result<()> {
        let sign = if is_added { 1 } else { u64::MAX };
        self.0.merge(Tally { count: sign, sum: sum.wrapping_mul(sign) });
        Ok(())
    }

    fn finish(&mut self, ctx: &mut Context<String>) -> Result<()> {
        ctx.collect(self.0.to_string())
    }
}
