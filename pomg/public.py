"""What is public. The manual's reference and the test that pins the interface both read this."""

# Each offers the names in its `__all__`. Those of `kernel.api` are offered by `pomg` itself.
MODULES = (
    "kernel.api",
    "audit",
    "io",
    "llm",
    "policies.llm",
    "policies.personality",
    "research",
    "testing",
    "utils",
)

# Further names that are public, by the module that offers them.
FURTHER = {
    "agents": "Independent Quota",
    "agents.emotion": "Emotion in_words",
    "agents.impressions": "Impressions",
    "agents.memory": "Memory",
    "agents.personality": "BIG_FIVE Traits drift_bound",
    "agents.plans": "Plans",
    "agents.populations": "Table dealt",
    "audit.exports": "read_runs",
    "audit.probe": "probe",
    "audit.sweeps": "Sweep sweep",
    "envs.conversation": "Conversation",
    "envs.media": "flows judge plot_flows",
    "envs.social_network.pairs": "circles",
    "envs.social_network.structure": "rewired structure",
    "envs.town": "FieldNotes Happening Town map_data map_from_data parse_map read_map write_map",
    "exposures": "Posts Translated",
    "exposures.basic": "Among",
    "exposures.embedding": "SPELLING ModelSource embed model_of trigrams",
    "kernel.picture": "draw plot rgb text",
    "policies.llm.questions": "questions",
    "policies.mixed": "part_of",
    "policies.salm": "Decisions Salm",
    "view.colors": "MISSING PALETTE",
}

_KINDS = ("Agent", "Choice", "Number", "PerSource", "Shares", "Target", "Text")
# Members that one part of pomg calls on another, and that users are not promised.
PLUMBING = {
    name: set(members.split())
    for name, members in {
        **dict.fromkeys(_KINDS, "convert dtype fits invalid"),
        "Analysis": "judged",
        "Brief": "__init__ of",
        "Calibration": "__init__",
        "Budget": "account charge reserve",
        "Env": "all_rules layout overrides schedulers",
        "Event": "draw_group draw_suffix",
        "Grid": "columns layer shape",
        "Space": "columns",
        "Plane": "columns",
        "Rules": "acts_jointly all_labels all_moves all_rules overrides reach_rule schedulers"
        " space_in_use actions_in final_outcomes stage_methods transition_of",
        "Feed": "__init__ in_pieces recast selected span",
        "Graph": "bounds",
        "Model": "check_budget connection of paid",
        "Observation": "__init__",
        "Outcome": "by_round has_unit_of_series is_final is_open_ended is_record judged_texts of"
        " read rounds_of series source summary timed value window_to",
        "Record": "__init__ checkpoint damage files_of moved part parts require_same rows script"
        " sources",
        "Recorder": "__init__ catch_up change opening require_empty start take_up",
        "Reply": "dumps loads made_up",
        "Rerun": "__init__",
        "Seen": "__init__ span",
        "Rng": "scope stream",
        "Sim": "bookmark read_rules",
        "State": "__init__ alike append code_of complain directed end_stage forget hatch labels"
        " memory moment others per_agent refuse_in_batch reserve resize retied set_clock ties"
        " watching masked holders cut_ties references masking check_declared check_layers"
        " check_visible has_tie_table layer_labels layer_numbers listed_ties measure offsets pairs"
        " tie_index tie_values ties_between visible_tie_columns weighted",
        "Study": "all_seeds at named_outcomes",
        "Sweep": "__init__",
        "Thinking": "__init__",
        "Turns": "numbers",
        "Turn": "__init__ live of state was_read whole",
    }.items()
}
