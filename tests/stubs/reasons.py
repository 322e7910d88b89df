"""Why some tests pass against a stub. Each one listed here must pass; selection.py explains names.

Before you list a test, try to mend it: have it show that its probe ran, or that a guard was there.
"""

# These pass against both stubs.
PASS_REFUSED = {
    "It checks what is installed beside hutch, and never runs hutch itself.": """
        embed/test_library.py::test_it_exports_the_header_and_nothing_else
        embed/test_library.py::test_a_caller[*mistakes]
        packaging/test_completions.py::test_a_name_from_disk_stays_one_word
        packaging/test_completions.py::test_every_subcommand_and_option
        packaging/test_completions.py::test_tab_runs_nothing_of_the_projects
        packaging/test_install.py::test_every_helper_is_installed
        packaging/test_install.py::test_the_readme_leads_to_installed_pages
        packaging/test_manual.py::test_each_option_has_an_entry
        packaging/test_manual.py::test_each_subcommand_has_a_page_that_the_first_leads_to
        packaging/test_manual.py::test_man_finds_them_by_the_path_and_can_index_them
        packaging/test_manual.py::test_they_render_without_warnings
        serve/test_deploy.py::test_systemd_finds_no_fault_in_the_unit
        sudo/test_sudo_program.py::test_it_does_nothing_outside_a_sandbox
    """,
    "It reads the source.": """
        faults/test_mutate.py::test_each_guard_has_its_code_and_its_test
    """,
    "It is the half that shows that the attack works with no sandbox.": """
        e2e/test_host_runs.py::test_new_things_that_git_would_run_are_disarmed[*-False-*
    """,
}

PASS_UNCONFINED = {
    "Programs must work as they do outside.": """
        e2e/test_cli.py::test_make_test_builds_and_runs_a_c_project
        e2e/test_environment.py::test_a_toolchain_beneath_a_closed_folder_works
        e2e/test_environment.py::test_system_runtimes_start_under_a_memory_cap[*awk*
        e2e/test_environment.py::test_system_runtimes_start_under_a_memory_cap[*java*
        e2e/test_environment.py::test_system_runtimes_start_under_a_memory_cap[*python3*
        e2e/test_environment.py::test_the_command_has_the_cores_of_its_caller
        e2e/test_files.py::test_a_linked_home_and_dangling_links_work
        e2e/test_files.py::test_rename_and_link_work_across_folders
        e2e/test_files.py::test_setgid_folders_work
        e2e/test_layers.py::test_anothers_id_is_refused_as_it_is_to_any_user
        e2e/test_layers.py::test_debuggers_work_inside
        e2e/test_layers.py::test_local_ipc_works
        faults/test_many_launches.py::test_runs
        faults/test_mutate.py::test_a_run_works
        network/test_ports.py::test_a_published_port_reaches_a_server_however_it_is_bound[*127*
        tiers/test_guests.py::test_a_sanitized_program_runs
        tiers/test_landlock.py::test_a_file_can_go_to_the_users_second_group
        tiers/test_conformance.py::test_the_toolchain_works
        tiers/test_conformance.py::test_what_is_written_in_the_workspace_arrives
    """,
    "Git must work as it does outside.": """
        e2e/test_git.py::test_a_new_repository_is_left_as_it_is
        e2e/test_git.py::test_config_values_are_read_as_git_reads_them
        e2e/test_git.py::test_everyday_commands_work_as_the_user
        e2e/test_git.py::test_identity_follows_includes_and_ignores_come_along
        e2e/test_git.py::test_push_sets_the_upstream
        e2e/test_git.py::test_worktrees_can_be_made_and_removed
        e2e/test_host_runs.py::test_untracked_settings_do_not_break_stash
        lasting/test_guards.py::test_the_users_later_git_config_shows_inside
        workspace/test_watch.py::test_git_may_change_tracked_settings
        workspace/test_watch.py::test_the_users_settings_come_back_from_an_earlier_runs_stash
        workspace/test_watch.py::test_the_users_uncommitted_settings_survive_a_stash
    """,
    "Streams, signals and the terminal must pass through as if hutch weren't there.": """
        e2e/test_layers.py::test_dev_stdout_works_for_pipes_and_files
        e2e/test_layers.py::test_large_and_closed_streams
        e2e/test_lifecycle.py::test_a_background_run_leaves_the_terminal_alone
        e2e/test_lifecycle.py::test_a_password_is_not_echoed_in_a_pipeline
        e2e/test_lifecycle.py::test_a_pipeline_passes_lines_and_the_end_of_input
        e2e/test_lifecycle.py::test_all_output_arrives
        e2e/test_lifecycle.py::test_ctrl_c_ends_the_loop_around_hutch
        e2e/test_lifecycle.py::test_ctrl_c_interrupts
        e2e/test_lifecycle.py::test_ignored_signals_stay_ignored
        e2e/test_lifecycle.py::test_sigterm_runs_the_trap
        e2e/test_lifecycle.py::test_the_size_follows_the_window
        embed/test_library.py::test_a_caller[*streams]
        embed/test_library.py::test_a_caller[*unread]
        lasting/test_exec.py::test_all_output_arrives_in_order_*
        tiers/test_conformance.py::test_a_signal_to_hutch_can_be_caught
        tiers/test_conformance.py::test_a_terminal
        tiers/test_conformance.py::test_the_streams_carry_any_bytes_to_their_end
        tiers/test_guests.py::test_a_prompt_can_use_the_terminal_itself
        tiers/test_guests.py::test_job_control_from_the_keyboard
        tiers/test_landlock.py::test_terminal
    """,
    "A limit must spare what stays within it. Other tests show that it bites.": """
        e2e/test_limits.py::test_disk_ignores_what_was_there_and_what_others_write
        e2e/test_limits.py::test_sleep_is_no_cpu_time
        lasting/test_exec.py::test_the_disk_limit_leaves_out_what_others_write
        tiers/test_conformance.py::test_work_within_the_limits_is_left_alone
        tiers/test_disk_reserve.py::test_a_run_may_use_all_but_the_reserve
        tiers/test_disk_reserve.py::test_what_others_write_ends_no_run
    """,
    "A guard must spare what is harmless, or the user's own. Other tests show that it holds.": """
        e2e/test_environment.py::test_a_virtual_environment_called_env_is_left_alone
        e2e/test_host_runs.py::test_a_nested_repository_of_the_users_is_not_touched
        lasting/test_guards.py::test_a_stop_disarms_nothing_that_the_user_made_*
        workspace/test_project_secrets.py::test_so_does_one_that_a_brief_command_makes
        workspace/test_project_secrets.py::test_what_only_looks_like_a_secret_stays_visible
        workspace/test_watch.py::test_the_users_edit_of_a_protected_file_stays
        workspace/test_watch.py::test_what_no_program_obeys_is_left_alone
    """,
    "With --cow and `hutch apply`, work must end as if it had been done in the project.": """
        cow/test_apply.py::test_after_an_apply_the_users_edits_are_the_new_base
        cow/test_apply.py::test_both_sides_may_make_the_same_folder
        cow/test_apply.py::test_closed_and_read_only_folders
        cow/test_commits.py::test_a_rebase_may_be_finished_inside
        cow/test_commits.py::test_new_worktrees_and_repositories
        cow/test_commits.py::test_what_moves_nothing_is_not_taken_for_a_move
        cow/test_commits.py::test_what_the_user_has_staged_stays_staged
        cow/test_follow.py::test_a_later_edit_is_seen_and_built_on
        cow/test_follow.py::test_a_sandbox_with_no_git_work_follows_the_users_commits
        cow/test_follow.py::test_an_edit_is_seen_while_a_service_runs
        cow/test_follow.py::test_an_edit_to_a_file_that_the_sandbox_has_changed_is_merged_in
        cow/test_follow.py::test_uncommitted_edits_show_in_a_sandbox_that_stays
        cow/test_inside.py::test_a_folder_from_before_can_be_renamed
        cow/test_store.py::test_commands_at_once_do_not_corrupt_it
    """,
    "It checks the docs' examples, or their checker, and not a guard.": """
        docs/test_examples.py::test_a_guide[*lasting.md]
        docs/test_examples.py::test_a_wrong_example_is_noticed
    """,
    "The right answer is to succeed and do nothing, as the stub does.": """
        batch/test_batch_jobs.py::test_an_empty_file_is_an_empty_batch
        cow/test_commits.py::test_the_users_git_state_stays[*branch*-D*
        cow/test_commits.py::test_the_users_git_state_stays[*-git*re*-true-None]
        cow/test_commits.py::test_the_users_git_state_stays[*HEAD-true-None]
    """,
    "It looks for each word of the help in the man pages, and the stub has no help.": """
        packaging/test_manual.py::test_no_word_of_the_help_is_lost
    """,
}
